// dq = ds @ k for one tile of queries, with ds = p * (dy @ v.T - sum(dy * y)). It also leaves two numbers for each
// query to hopper_attention_dkv.cu, in rows that are padded to whole tiles: log2 of the softmax's total, and sum(dy *
// y).
struct Room {
    Kept queries, dys;
    struct { Streamed keys, values; } stages[STAGES];
};

extern "C" __global__ void __launch_bounds__(GROUPS * GROUP, $resident)
hopper_attention_dq(const Attention job, const __grid_constant__ TensorMap query, const __grid_constant__ TensorMap key,
                    const __grid_constant__ TensorMap value, const __grid_constant__ TensorMap dy, const T* y,
                    const float* log_totals, T* dq, float* of_queries) {
    extern __shared__ Room room[];
    Ring& ring = *(Ring*)(room + 1);
    Place place(job, job.heads);
    int group = warp_number() / 4, queries = job.queries, key_head = place.head / unsigned(job.sharing);
    int first_query = ((int(job.padded) - 1) / KEPT - place.rank) * KEPT;  // Late queries see the most keys.
    int turns = tiles_seen(job, first_query + KEPT), my_turns = tiles_seen(job, first_query + 64 * group + 64);

    auto fetch = [&](int turn, Barrier& arrived) {
        auto& stage = room->stages[turn % STAGES];
        arrived.announce(sizeof stage);
        fill(stage.keys, arrived, key, place.outer, key_head, turn * STEP);
        fill(stage.values, arrived, value, place.outer, key_head, turn * STEP);
    };
    auto fetch_kept = [&](Barrier& arrived) {
        arrived.announce(2 * sizeof(Kept));
        fill(room->queries, arrived, query, place.outer, place.head, first_query);
        fill(room->dys, arrived, dy, place.outer, place.head, first_query);
    };
    ring.start(turns, fetch_kept, fetch);

    float scale = float(job.scale) * LOG2_E, log_total[2], dy_times_y[2] = {};
    Vector<T, 8> ys[2][HEAD / 32] = {};  // The four threads of a row take its pieces of 16 bytes in turn.
    auto column_of = [](int piece) { return 32 * piece + threadIdx.x % 4 * 8; };
#pragma unroll
    for (int i = 0; i < 2; i++) {
        int row = first_query + my_row() + 8 * i;
        const T* of_row = y + ((place.outer * job.queries + row) * job.heads + place.head) * job.width;
        for (int piece = 0; piece < HEAD / 32; piece++)
            if (row < queries && column_of(piece) < job.width) ys[i][piece] = load<8>(of_row + column_of(piece));
        log_total[i] = row < queries ? log_totals[place.number * job.queries + row] * LOG2_E : INFINITE;
    }
    ring.kept.wait(0);
#pragma unroll
    for (int i = 0; i < 2; i++) {
#pragma unroll
        for (int piece = 0; piece < HEAD / 32; piece++) {
            auto dys = load<8>(room->dys.swizzled(my_row() + 8 * i, column_of(piece)));
            for (int j = 0; j < 8; j++) dy_times_y[i] += float(dys.at[j]) * float(ys[i][piece].at[j]);
        }
        for (int apart = 1; apart < 4; apart *= 2) dy_times_y[i] += __shfl_xor_sync(0xffffffff, dy_times_y[i], apart);
        if (int row = first_query + my_row() + 8 * i; row < job.padded && my_first_column() == 0) {
            of_queries[2 * place.number * job.padded + row] = log_total[i];
            of_queries[(2 * place.number + 1) * job.padded + row] = dy_times_y[i];
        }
    }

    Results results = {};
#pragma unroll 1
    for (unsigned turn = 0; turn < my_turns; turn++) {
        auto& stage = room->stages[turn % STAGES];
        Scores scores, dweights;
        Rounded dscores;
        ring.wait_for(turn);
        start_scores(scores, room->queries, group, stage.keys);
        start_scores(dweights, room->dys, group, stage.values);
        wait_for_batches<1>(), pin(scores);
        hide_keys(scores, job, first_query, group, turn * STEP);
        for_each(scores, [&](float& score, int lower, int) { score = power_of_2(score * scale - log_total[lower]); });
        ring.finish_arithmetic_on(scores), wait_for_batches<0>(), pin(dweights);
        for_each(dweights, [&](float& dweight, int lower, int column) {
            dweight = scores[column / 8][2 * lower + column % 2] * (dweight - dy_times_y[lower]);
        });
        round_into(dscores, dweights);
        start_adding(results, dscores, stage.keys);
        wait_for_batches<0>(), pin(results);
        ring.hand_back(turn, turns, fetch);
    }
    for (int turn = my_turns; turn + STAGES < turns; turn++) ring.wait_for(turn), ring.hand_back(turn, turns, fetch);
    for_each(results, [&](float& result, int, int) { result *= float(job.scale); });
    put(dq, results, place, job.heads, first_query, queries, job.width);
}
