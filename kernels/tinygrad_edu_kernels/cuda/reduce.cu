// A reduction of what elementwise code computes. Each lane of a team combines its own share of the elements, and then
// they join their totals. The order is fixed, so every run gives the same bits.
//
// Few long reductions would leave most of the GPU idle. They are cut into parts, which a second launch combines.
typedef $subtotal Subtotal;  // Of a few elements of 16 bits, for which adding each one in 64 would be the bottleneck.
constexpr int AT_ONCE = $at_once;
// A vector holds one element of each of several results, or else several elements of one.
constexpr int RESULTS = ACROSS ? WIDTH : 1, ELEMENTS = WIDTH / RESULTS;

struct Job {
    index_t count, length, parts;
    Loops<$kept_dims> kept;
    Loops<$dims, $moving> reduced;
    T* out;
    $fields
};

extern "C" __global__ void __launch_bounds__(THREADS) reduce(const IN_PLACE Jobs<Job> jobs) {
    const Job job = jobs.mine();
    unsigned lane = my_lane(), parts = job.parts, part = blockIdx.x % parts;
    Position position = (blockIdx.x / parts * Position(TEAMS) + my_team()) * RESULTS;
    bool has_result = position < Position(job.count);
    auto& loops = job.$vectors_along;

    Wide totals[RESULTS];
    for (Wide& total : totals) total = Wide($identity);
    Offset first[ARRAYS] = {};
    if (has_result) {
        job.kept.advance(position, first);
        Position length = job.length, stride = parts * LANES * ELEMENTS;
#pragma unroll 1
        for (Position start = (part * LANES + lane) * ELEMENTS; start < length; start += AT_ONCE * stride) {
            Subtotal subtotals[RESULTS];
#pragma unroll
            for (int turn = 0; turn < AT_ONCE; turn++) {
                bool inside = start + turn * stride < length;  // With no branch here, all the loads can start together.
                Offset at[ARRAYS];
                for (int array = 0; array < ARRAYS; array++) at[array] = first[array];
                job.reduced.advance(inside ? start + turn * stride : start, at);
                $loads
#pragma unroll
                for (int i = 0; i < WIDTH; i++) {
                    $statements
                    Subtotal& subtotal = subtotals[i % RESULTS];
                    if (turn == 0 && i < RESULTS) subtotal = Subtotal(result);
                    else subtotal = inside || turn == 0 ? combine(subtotal, Subtotal(result)) : subtotal;
                }
            }
            for (int i = 0; i < RESULTS; i++) totals[i] = combine(totals[i], Wide(subtotals[i]));
        }
    }
#pragma unroll
    for (int distance = NEXT_LANE; distance < min(32, NEXT_LANE * LANES); distance *= 2)
        for (Wide& total : totals) total = combine(total, from_thread(total, threadIdx.x ^ distance));
    if constexpr (LANES > 1 && NEXT_LANE * LANES > 32) {  // Some lanes are in other warps.
        constexpr int NEXT_WARP = NEXT_LANE > 32 ? NEXT_LANE : 32;
        __shared__ Wide partial[RESULTS][THREADS];
        for (int i = 0; i < RESULTS; i++) partial[i][threadIdx.x] = totals[i];
        __syncthreads();  // Every warp has written before the first reads.
        for (int other = NEXT_WARP; lane == 0 && other < NEXT_LANE * LANES; other += NEXT_WARP)
            for (int i = 0; i < RESULTS; i++) totals[i] = combine(totals[i], partial[i][threadIdx.x + other]);
    }
    if (lane == 0 && has_result)
        for (int i = 0; i < RESULTS; i++) job.out[first[0] + i * job.kept.step(0) + part] = T(totals[i]);
}
