// How often each digit occurs in a tile. The additions are atomic, but of integers, so their order does not show.
extern "C" __global__ void __launch_bounds__(THREADS) radix_count(const Unsorted from, Place* counts, index_t shift) {
    __shared__ unsigned found[DIGITS];
    Tile tile(from, shift);
    Key keys[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++)
        keys[i] = from.key(tile.row, tile.first + min(i * THREADS + threadIdx.x, tile.size - 1));
    found[threadIdx.x] = 0;
    __syncthreads();  // Every count is zero before any is added to.
#pragma unroll
    for (int i = 0; i < EACH; i++)
        if (i * THREADS + threadIdx.x < tile.size) atomicAdd(&found[tile.digit_of(keys[i])], 1);
    __syncthreads();  // The counts are complete.
    counts[tile.count_at(threadIdx.x)] = found[threadIdx.x];
}
