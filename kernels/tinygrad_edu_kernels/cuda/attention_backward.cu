// The gradients of attention. With p = exp(s - log_total), which is made again tile by tile:
//
//     dv = p.T @ dy     ds = p * (dy @ v.T - sum(dy * y))     dq = ds @ k     dk = ds.T @ q
//
// dq adds up over keys, and dk and dv over queries. One pass for all three would need atomic additions, whose rounding
// changes from run to run. So some blocks keep a tile of keys and go through the queries, and the rest do the opposite.
struct Room { Rows queries, dys, keys, values; Square weights, dscores; };

struct Saved {
    View dy;
    const float *log_totals, *dy_times_y;
};

extern "C" __global__ void __launch_bounds__(THREADS)
attention_backward(const Attention job, const Saved saved, T* dq, T* dk, T* dv) {
    extern __shared__ __align__(16) Room room[];
    unsigned sharing = Head{job}.sharing(), key_blocks = job.outer * job.key_heads * ((job.keys + TILE - 1) / TILE);
    bool keeps_keys = blockIdx.x < key_blocks;
    unsigned block = keeps_keys ? blockIdx.x : gridDim.x - 1 - blockIdx.x, heads = keeps_keys ? sharing : 1;
    unsigned count = job.outer * job.heads / heads, first_head = block % count * heads;
    int kept_tile = block / count * TILE;
    Head head{job, first_head};
    const T *keys = head.start_of(job.key, sharing), *values = head.start_of(job.value, sharing);
    int start = CAUSAL && keeps_keys ? kept_tile : 0, end = keeps_keys ? job.queries : job.keys;
    if (CAUSAL && !keeps_keys) end = min(end, kept_tile + TILE);
    int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 16 + lane / 4;

    Patch dk_or_dq[HEAD / 8] = {}, dvalues[HEAD / 8] = {};
    int tiles = max(end - start + TILE - 1, 0) / TILE;
    for (int turn = 0; turn < heads * tiles; turn++) {  // Keys collect from each head of queries that shares them.
        int other = start + turn % tiles * TILE;
        head.number = first_head + turn / tiles;
        int first_query = keeps_keys ? other : kept_tile, first_key = keeps_keys ? kept_tile : other;
        if (keeps_keys || turn == 0) {
            head.fill(room->queries, head.start_of(job.query), job.query, first_query, job.queries);
            head.fill(room->dys, head.start_of(saved.dy), saved.dy, first_query, job.queries);
        }
        if (!keeps_keys || turn == 0) {
            head.fill(room->keys, keys, job.key, first_key, job.keys);
            head.fill(room->values, values, job.value, first_key, job.keys);
        }
        float log_total[2] = {INFINITE, INFINITE}, dy_times_y[2] = {};
        for (int i = 0, query = first_query + top; i < 2; i++, query += 8)
            if (index_t at = head.number * job.queries + query; query < job.queries)
                log_total[i] = saved.log_totals[at], dy_times_y[i] = saved.dy_times_y[at];
        __syncthreads();  // The tiles are complete before any warp reads them.
        Patch scores[TILE / 8] = {}, dweights[TILE / 8] = {};
        add_product<true, true>(scores, room->queries, room->keys);
        add_product<true, true>(dweights, room->dys, room->values);
#pragma unroll
        for (int pair = 0; pair < TILE / 4; pair++) {
            int i = pair % 2, j = pair / 2, row = top + 8 * i, column = 8 * j + lane % 4 * 2;
            Vector<float, 2> kept = head.kept(first_query + row, first_key + column);
            Vector<T, 2> weights, dscores;
            for (int n = 0; n < 2; n++) {
                float score = head.score(scores[j][2 * i + n], first_query + row, first_key + column + n);
                float weight = __expf(score - log_total[i]);
                weights.at[n] = T(weight * kept.at[n]);
                dscores.at[n] = T(weight * (dweights[j][2 * i + n] * kept.at[n] - dy_times_y[i]) * float(job.scale));
            }
            store(&room->weights[row][column], weights), store(&room->dscores[row][column], dscores);
        }
        __syncthreads();  // Transposed, a warp's rows come from all warps.
        if (keeps_keys) {
            add_product<false, false>(dvalues, room->weights, room->dys);
            add_product<false, false>(dk_or_dq, room->dscores, room->queries);
        } else add_product<true, false>(dk_or_dq, room->dscores, room->keys);
        __syncthreads();  // All have finished reading before the next tiles overwrite these.
    }
    head.put(keeps_keys ? dk : dq, kept_tile, keeps_keys ? job.keys : job.queries, dk_or_dq, heads);
    if (keeps_keys) head.put(dv, kept_tile, job.keys, dvalues, heads);
}
