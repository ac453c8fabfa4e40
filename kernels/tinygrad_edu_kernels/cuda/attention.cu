// y = softmax(q @ k.T) @ v for one tile of queries, going through the keys tile by tile.
//
// A softmax needs its row's largest score, which is not known until the end. So this one uses the largest so far, and
// when that grows, it shrinks what it has already added up.
struct Room { Rows queries, keys, values; Square weights; };

extern "C" __global__ void __launch_bounds__(THREADS) attention(const Attention job, T* y, float* log_totals) {
    extern __shared__ __align__(16) Room room[];
    unsigned count = job.outer * job.heads;
    Head head{job, blockIdx.x % count};
    int first_query = (gridDim.x - 1 - blockIdx.x) / count * TILE;  // Late queries see the most keys, so they start.
    int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 16 + lane / 4;  // This thread's rows are top and top + 8.
    const T *keys = head.start_of(job.key, head.sharing()), *values = head.start_of(job.value, head.sharing());
    head.fill(room->queries, head.start_of(job.query), job.query, first_query, job.queries);

    Patch results[HEAD / 8] = {};
    float largest[2] = {-INFINITE, -INFINITE}, total[2] = {};
    int end = CAUSAL ? min(int(job.keys), first_query + TILE) : job.keys;
    for (int first_key = 0; first_key < end; first_key += TILE) {
        head.fill(room->keys, keys, job.key, first_key, job.keys);
        head.fill(room->values, values, job.value, first_key, job.keys);
        __syncthreads();  // The tiles are complete before any warp reads them.
        Patch scores[TILE / 8] = {};
        add_product<true, true>(scores, room->queries, room->keys);
#pragma unroll
        for (int i = 0; i < 2; i++) {
            int row = top + 8 * i;
            float now = largest[i];
#pragma unroll
            for (int j = 0; j < TILE / 4; j++) {
                float& score = scores[j / 2][2 * i + j % 2];
                score = head.score(score, first_query + row, first_key + j / 2 * 8 + lane % 4 * 2 + j % 2);
                now = fmaxf(now, score);
            }
            for (int apart = 1; apart < 4; apart *= 2) now = fmaxf(now, __shfl_xor_sync(0xffffffff, now, apart));
            float shift = now == -INFINITE ? 0 : now, shrink = __expf(largest[i] - shift);
            largest[i] = now, total[i] *= shrink;
#pragma unroll
            for (int j = 0; j < HEAD / 4; j++) results[j / 2][2 * i + j % 2] *= shrink;
#pragma unroll
            for (int j = 0; j < TILE / 8; j++) {
                int column = 8 * j + lane % 4 * 2;
                Vector<float, 2> kept = head.kept(first_query + row, first_key + column);
                Vector<T, 2> weights;
                for (int n = 0; n < 2; n++) {
                    float weight = __expf(scores[j][2 * i + n] - shift);
                    total[i] += weight, weights.at[n] = T(weight * kept.at[n]);
                }
                store(&room->weights[row][column], weights);
            }
        }
        __syncwarp();  // A warp reads only its own rows of weights.
        add_product<true, false>(results, room->weights, room->values);
        __syncthreads();  // All have finished reading before the next tiles overwrite these.
    }
#pragma unroll
    for (int i = 0; i < 2; i++) {
        for (int apart = 1; apart < 4; apart *= 2) total[i] += __shfl_xor_sync(0xffffffff, total[i], apart);
        bool is_blind = total[i] == 0;  // A query that may see nothing gets zeros.
        float inverse = is_blind ? 0 : 1 / total[i];
#pragma unroll
        for (int j = 0; j < HEAD / 4; j++) results[j / 2][2 * i + j % 2] *= inverse;
        if (int query = first_query + top + 8 * i; query < job.queries && lane % 4 == 0)
            log_totals[head.number * job.queries + query] = is_blind ? INFINITE : largest[i] + logf(total[i]);
    }
    head.put(y, first_query, job.queries, results);
}
