// y = softmax(q @ k.T) @ v for one tile of queries. A turn starts the product with its keys and the one with the last
// turn's values together, and takes its exponentials while the tensor cores are still busy with the second.
struct Room {
    Kept queries;
    struct { Streamed keys, earlier_values; } stages[STAGES];
};

extern "C" __global__ void __launch_bounds__(GROUPS * GROUP, $resident)
hopper_attention(const Attention job, const __grid_constant__ TensorMap query, const __grid_constant__ TensorMap key,
                 const __grid_constant__ TensorMap value, T* y, float* log_totals) {
    extern __shared__ Room room[];
    Ring& ring = *(Ring*)(room + 1);
    Place place(job, job.heads);
    int group = warp_number() / 4, queries = job.queries, key_head = place.head / unsigned(job.sharing);
    int first_query = ((queries - 1) / KEPT - place.rank) * KEPT;  // Late queries see the most keys.
    int tiles = tiles_seen(job, first_query + KEPT), my_tiles = tiles_seen(job, first_query + 64 * group + 64);
    int turns = tiles + 1;

    auto fetch = [&](int turn, Barrier& arrived) {
        auto& stage = room->stages[turn % STAGES];
        arrived.announce(((turn < tiles) + (turn > 0)) * sizeof(Streamed));
        if (turn < tiles) fill(stage.keys, arrived, key, place.outer, key_head, turn * STEP);
        if (turn > 0) fill(stage.earlier_values, arrived, value, place.outer, key_head, (turn - 1) * STEP);
    };
    auto fetch_kept = [&](Barrier& arrived) {
        arrived.announce(sizeof(Kept));
        fill(room->queries, arrived, query, place.outer, place.head, first_query);
    };
    ring.start(turns, fetch_kept, fetch);

    Scores scores;
    Rounded weights;
    Results results = {};
    float scale = float(job.scale) * LOG2_E, largest[2] = {-INFINITE, -INFINITE}, total[2] = {}, shrink[2];
    auto softmax = [&](int turn) {  // Of the scores so far, in place. What has been added up is to `shrink`.
        pin(scores), hide_keys(scores, job, first_query, group, turn * STEP);
        float now[2] = {largest[0], largest[1]}, shift[2];
        for_each(scores, [&](float score, int lower, int) { now[lower] = fmaxf(now[lower], score); });
        for (int i = 0; i < 2; i++) {
            for (int apart = 1; apart < 4; apart *= 2)  // Four threads share a row.
                now[i] = fmaxf(now[i], __shfl_xor_sync(0xffffffff, now[i], apart));
            shift[i] = now[i] == -INFINITE ? 0 : now[i] * scale;
            shrink[i] = power_of_2(largest[i] * scale - shift[i]), largest[i] = now[i], total[i] *= shrink[i];
        }
        for_each(scores, [&](float& score, int lower, int) {
            score = power_of_2(score * scale - shift[lower]), total[lower] += score;
        });
    };

    ring.kept.wait(0), ring.wait_for(0);
    start_scores(scores, room->queries, group, room->stages[0].keys);
    wait_for_batches<0>();
    ring.hand_back(0, turns, fetch);
    softmax(0), round_into(weights, scores);
#pragma unroll 1
    for (unsigned turn = 1; turn < my_tiles; turn++) {
        auto& stage = room->stages[turn % STAGES];
        ring.wait_for(turn);
        start_scores(scores, room->queries, group, stage.keys);
        start_adding(results, weights, stage.earlier_values);
        wait_for_batches<1>();
        softmax(turn), ring.finish_arithmetic_on(scores);
        wait_for_batches<0>(), pin(results);
        ring.hand_back(turn, turns, fetch);
        for_each(results, [&](float& result, int lower, int) { result *= shrink[lower]; });
        round_into(weights, scores);
    }
    ring.wait_for(my_tiles);
    start_adding(results, weights, room->stages[my_tiles % STAGES].earlier_values);
    wait_for_batches<0>(), pin(results);
    for (int turn = my_tiles; turn + STAGES < turns; turn++) ring.wait_for(turn), ring.hand_back(turn, turns, fetch);

    for (int i = 0; i < 2; i++) {
        for (int apart = 1; apart < 4; apart *= 2) total[i] += __shfl_xor_sync(0xffffffff, total[i], apart);
        bool is_blind = total[i] == 0;  // A query that may see nothing gets zeros.
        shrink[i] = is_blind ? 0 : 1 / total[i];
        float log_total = is_blind ? INFINITE : largest[i] * float(job.scale) + logf(total[i]);
        if (int row = first_query + my_row() + 8 * i; row < queries && my_first_column() == 0)
            log_totals[place.number * job.queries + row] = log_total;
    }
    for_each(results, [&](float& result, int lower, int) { result *= shrink[lower]; });
    put(y, results, place, job.heads, first_query, queries, job.width);
}
