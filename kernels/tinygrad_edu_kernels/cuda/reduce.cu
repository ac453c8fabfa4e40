// A reduction of what elementwise code computes. LANES threads share each result: each combines its own part of the
// elements, and then they join their totals. The order is fixed, so every run gives the same bits.
//
// Few long reductions would leave most of the GPU idle. They are cut into parts, which a second launch combines.
typedef $type T;
typedef $wide Wide;
constexpr int LANES = $lanes, RESULTS = THREADS / LANES, AT_ONCE = $at_once;
// Neighbouring threads should read neighbouring elements. ACROSS, those belong to different results.
constexpr bool ACROSS = $across;
constexpr int NEXT_LANE = ACROSS ? RESULTS : 1;

struct Job {
    index_t count, length, parts;
    Loops<$kept_dims> kept;
    Loops<$dims> reduced;
    T* out;
    $fields
};

__device__ Wide combine(Wide v0, Wide v1) {
    $combine
    return result;
}

// What the thread `distance` away in the warp holds. A shuffle moves one word.
__device__ Wide from_partner(Wide value, int distance) {
    unsigned words[(sizeof(Wide) + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
    for (unsigned& word : words) word = __shfl_xor_sync(0xffffffff, word, distance);
    memcpy(&value, words, sizeof value);
    return value;
}

extern "C" __global__ void __launch_bounds__(THREADS) reduce(const Jobs<Job> jobs) {
    const Job job = jobs.mine();
    unsigned lane = threadIdx.x / NEXT_LANE % LANES, parts = job.parts, part = blockIdx.x % parts;
    Position position = blockIdx.x / parts * Position(RESULTS) + (ACROSS ? threadIdx.x % RESULTS : threadIdx.x / LANES);
    bool has_result = position < Position(job.count);
    auto& loops = job.reduced;

    Wide total = Wide($identity);
    Offset first[ARRAYS] = {};
    if (has_result) {
        job.kept.advance(position, first);
        Position length = job.length, stride = parts * LANES * WIDTH;
#pragma unroll 1
        for (Position start = (part * LANES + lane) * WIDTH; start < length; start += AT_ONCE * stride)
#pragma unroll
            for (int turn = 0; turn < AT_ONCE; turn++) {
                bool inside = start + turn * stride < length;  // With no branch here, all the loads can start together.
                Offset at[ARRAYS];
                for (int array = 0; array < ARRAYS; array++) at[array] = first[array];
                loops.advance(inside ? start + turn * stride : start, at);
                $loads
#pragma unroll
                for (int i = 0; i < WIDTH; i++) {
                    $statements
                    Wide more = combine(total, Wide(result));
                    total = inside ? more : total;
                }
            }
    }
    for (int distance = NEXT_LANE; distance < min(32, NEXT_LANE * LANES); distance *= 2)
        total = combine(total, from_partner(total, distance));
    if constexpr (LANES > 1 && NEXT_LANE * LANES > 32) {  // Some lanes are in other warps.
        constexpr int NEXT_WARP = NEXT_LANE > 32 ? NEXT_LANE : 32;
        __shared__ Wide partial[THREADS];
        partial[threadIdx.x] = total;
        __syncthreads();  // Every warp has written before the first reads.
        for (int other = NEXT_WARP; lane == 0 && other < NEXT_LANE * LANES; other += NEXT_WARP)
            total = combine(total, partial[threadIdx.x + other]);
    }
    if (lane == 0 && has_result) job.out[first[0] + part] = T(total);
}
