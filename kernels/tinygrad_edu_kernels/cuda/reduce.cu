// A reduction of what elementwise code computes. `lanes` threads share each result: each combines its own part of the elements, and then they
// halve their number, step by step, in shared memory. The order is fixed, so every run gives the same bits.
typedef $type T;
typedef $wide Wide;
constexpr int THREADS = 256;

__device__ Wide combine(Wide v0, Wide v1) {
    $statements
    return result;
}

// Neighbouring threads should read neighbouring elements. With `across`, those belong to different results.
extern "C" __global__ void reduce(index_t count, index_t length, int lanes, int across, Nest<$arrays> kept,
                                  Nest<$arrays> reduced, T* out, $parameters) {
    __shared__ Wide partial[THREADS];
    int results = THREADS / lanes;
    int lane = across ? threadIdx.x / results : threadIdx.x % lanes;
    int next_lane = across ? results : 1;
    index_t position = blockIdx.x * (index_t)results + (across ? threadIdx.x % results : threadIdx.x / lanes);

    Wide total = Wide($identity);
    index_t first[$arrays], at[$arrays];
    if (position < count) {
        kept.locate(position, first);
        for (index_t step = lane; step < length; step += lanes) {
            reduced.locate(step, at);
            for (int array = 0; array < $arrays; array++) at[array] += first[array];
            $element
            total = combine(total, Wide(result));
        }
    }
    for (int half = lanes / 2; half > 0; half /= 2) {
        if (lane < 2 * half) partial[threadIdx.x] = total;
        __syncthreads();  // The upper half has written before the lower half reads.
        if (lane < half) total = combine(total, partial[threadIdx.x + half * next_lane]);
        __syncthreads();  // All have read before the next step writes.
    }
    if (lane == 0 && position < count) out[first[0]] = T(total);
}
