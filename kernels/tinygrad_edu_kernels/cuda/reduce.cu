// A reduction. `lanes` threads share each result: each combines its own part of the elements, and then they
// halve their number, step by step, in shared memory. The order is fixed, so every run gives the same bits.
typedef $type T;
typedef $wide Wide;
constexpr int THREADS = 256;

__device__ Wide combine(Wide v0, Wide v1) {
    $statements
    return result;
}

// Neighbouring threads should read neighbouring elements. With `across`, those belong to different results.
extern "C" __global__ void reduce(index_t count, index_t length, int lanes, int across, Nest<1> kept,
                                  Nest<1> reduced, T* out, const T* x) {
    __shared__ Wide partial[THREADS];
    int results = THREADS / lanes;
    int lane = across ? threadIdx.x / results : threadIdx.x % lanes;
    int next_lane = across ? results : 1;
    index_t position = blockIdx.x * (index_t)results + (across ? threadIdx.x % results : threadIdx.x / lanes);

    Wide total = Wide($identity);
    if (position < count) {
        index_t first[1], at[1];
        kept.locate(position, first);
        for (index_t step = lane; step < length; step += lanes) {
            reduced.locate(step, at);
            total = combine(total, Wide(x[first[0] + at[0]]));
        }
    }
    for (int half = lanes / 2; half > 0; half /= 2) {
        if (lane < 2 * half) partial[threadIdx.x] = total;
        __syncthreads();  // The upper half has written before the lower half reads.
        if (lane < half) total = combine(total, partial[threadIdx.x + half * next_lane]);
        __syncthreads();  // All have read before the next step writes.
    }
    if (lane == 0 && position < count) out[position] = T(total);
}
