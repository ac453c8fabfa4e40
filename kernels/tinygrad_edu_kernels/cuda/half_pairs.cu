// Changed from register_tiles.cu: A and B are float16, and travel in pairs, as __half2.
//
// That halves the bytes, in global and in shared memory, and one read of a word serves two steps of k. The totals stay
// float32: in float16, adding 1 to 2048 changes nothing. So the arithmetic is no faster. That takes tensor cores.
#include <cuda_fp16.h>
constexpr int SIDE = 16, EACH = TILE_M / SIDE, PAIRS = DEPTH / 2;

template <typename X>
__device__ void fill(__half2 (&tile)[PAIRS][TILE_M + 4], const X& x, const float16* data, Offset first_row,
                     Offset first_k, Offset end_k) {
    for (int n = threadIdx.x; n < TILE_M * PAIRS; n += SIDE * SIDE) {
        int side = X::ALONG_K ? n / PAIRS : n % TILE_M, pair = X::ALONG_K ? n % PAIRS : n / TILE_M;
        const __half* row = (const __half*)data + x.row(min(first_row + side, Offset(x.rows) - 1));
        Offset k = first_k + 2 * pair;
        auto element = [&](Offset k) { return k < end_k ? row[x.depth(k)] : __ushort_as_half(0); };
        if (X::ALONG_K && X::WIDTH > 1 && k < end_k) tile[pair][side] = *(const __half2*)(row + x.depth(k));
        else tile[pair][side] = __halves2half2(element(k), element(k + 1));
    }
}

extern "C" __global__ void __launch_bounds__(SIDE * SIDE) half_pairs(const Product job) {
    __shared__ alignas(16) __half2 a_tile[PAIRS][TILE_M + 4], b_tile[PAIRS][TILE_N + 4];
    Work work = work_on(job, blockIdx.x);
    int y = threadIdx.x / SIDE * EACH, x = threadIdx.x % SIDE * EACH;

    Vector<float, EACH> totals[EACH] = {};
    for (Offset k = work.first_k; k < work.end_k; k += DEPTH) {
        fill(a_tile, job.a, work.a, work.top, k, work.end_k);
        fill(b_tile, job.b, work.b, work.left, k, work.end_k);
        __syncthreads();  // Both tiles are complete before any thread reads them.
#pragma unroll
        for (int pair = 0; pair < PAIRS; pair++) {
            float2 from_a[EACH], from_b[EACH];
            for (int i = 0; i < EACH; i++) from_a[i] = __half22float2(a_tile[pair][y + i]);
            for (int j = 0; j < EACH; j++) from_b[j] = __half22float2(b_tile[pair][x + j]);
            for (int i = 0; i < EACH; i++)
                for (int j = 0; j < EACH; j++)
                    totals[i].at[j] = fmaf(from_a[i].y, from_b[j].y, fmaf(from_a[i].x, from_b[j].x, totals[i].at[j]));
        }
        __syncthreads();  // All have finished reading before the next tiles overwrite these.
    }
#pragma unroll
    for (int i = 0; i < EACH; i++) finish(job, work, work.top + y + i, work.left + x, totals[i]);
}
