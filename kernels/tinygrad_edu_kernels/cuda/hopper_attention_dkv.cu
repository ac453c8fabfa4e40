// dv = p.T @ dy and dk = ds.T @ q for one tile of keys, over all queries of all heads that share those keys. It
// computes the scores transposed, with a row for each key, so that p.T and ds.T are born in the registers where they
// are needed.
struct Room {
    Kept keys, values;
    struct { Streamed queries, dys; } stages[STAGES];
    struct { float log_totals[STEP], dy_times_y[STEP]; } of_stages[STAGES];
    Ring ring;
};

extern "C" __global__ void __launch_bounds__(GROUPS * GROUP, $resident)
hopper_attention_dkv(const Attention job, const __grid_constant__ TensorMap query,
                     const __grid_constant__ TensorMap key, const __grid_constant__ TensorMap value,
                     const __grid_constant__ TensorMap dy, const float* of_queries, T* dk, T* dv) {
    extern __shared__ Room room[];
    Ring& ring = room->ring;
    int group = warp_number() / 4, sharing = job.sharing, key_heads = unsigned(job.heads) / sharing;
    Place place(job, key_heads);
    int first_key = place.rank * KEPT, my_first_key = first_key + 64 * group;  // The most queries see early keys.
    int first_tile = CAUSAL ? first_key / STEP : 0, end_tile = int(job.padded) / STEP;
    int tiles = max(end_tile - first_tile, 0), turns = sharing * tiles;

    auto fetch = [&](unsigned turn, Barrier& arrived) {
        auto& stage = room->stages[turn % STAGES];
        auto& numbers = room->of_stages[turn % STAGES];
        int head = place.head * sharing + turn / tiles, first_query = (first_tile + turn % tiles) * STEP;
        const float* from = of_queries + 2 * (place.outer * job.heads + head) * job.padded + first_query;
        arrived.announce(sizeof stage + sizeof numbers);
        fill(stage.queries, arrived, query, place.outer, head, first_query);
        fill(stage.dys, arrived, dy, place.outer, head, first_query);
        copy_bytes(numbers.log_totals, arrived, from, sizeof numbers.log_totals);
        copy_bytes(numbers.dy_times_y, arrived, from + job.padded, sizeof numbers.dy_times_y);
    };
    auto fetch_kept = [&](Barrier& arrived) {
        arrived.announce(2 * sizeof(Kept));
        fill(room->keys, arrived, key, place.outer, place.head, first_key);
        fill(room->values, arrived, value, place.outer, place.head, first_key);
    };
    ring.start(turns, fetch_kept, fetch);

    Results dkeys = {}, dvalues = {};
    float scale = float(job.scale) * LOG2_E;
    ring.kept.wait(0);
#pragma unroll 1
    for (unsigned turn = 0, tile = first_tile; turn < turns; turn++) {
        auto& stage = room->stages[turn % STAGES];
        auto& numbers = room->of_stages[turn % STAGES];
        auto of_column = [](const float* row, int column) {
            return load<2>(row + my_first_column() + column / 2 * 2).at[column % 2];
        };
        int first_query = tile * STEP;
        if (++tile == end_tile) tile = first_tile;  // Of the next head.
        ring.wait_for(turn);
        if (!CAUSAL || first_query + STEP > my_first_key) {
            Scores scores, dweights;
            Rounded weights, dscores;
            start_scores(scores, room->keys, group, stage.queries);
            start_scores(dweights, room->values, group, stage.dys);
            wait_for_batches<1>(), pin(scores);
            if (CAUSAL && first_query < my_first_key + 63) {
                int first_seeing = first_key + my_row() - first_query - my_first_column();
                for_each(scores, [&](float& score, int lower, int column) {
                    score = column - 8 * lower >= first_seeing ? score : -INFINITE;
                });
            }
            for_each(scores, [&](float& score, int, int column) {
                score = power_of_2(score * scale - of_column(numbers.log_totals, column));
            });
            ring.finish_arithmetic_on(scores), wait_for_batches<0>(), pin(dweights);
            for_each(dweights, [&](float& dweight, int lower, int column) {
                float weight = scores[column / 8][2 * lower + column % 2];
                dweight = weight * (dweight - of_column(numbers.dy_times_y, column));
            });
            round_into(weights, scores), round_into(dscores, dweights);
            start_adding(dvalues, weights, stage.dys), start_adding(dkeys, dscores, stage.queries);
            wait_for_batches<0>(), pin(dvalues), pin(dkeys);
        }
        ring.hand_back(turn, turns, fetch);
    }
    for_each(dkeys, [&](float& dkey, int, int) { dkey *= float(job.scale); });
    put(dk, dkeys, place, key_heads, first_key, job.keys, job.width);
    put(dv, dvalues, place, key_heads, first_key, job.keys, job.width);
}
