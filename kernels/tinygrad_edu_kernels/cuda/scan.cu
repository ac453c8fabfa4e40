// Running totals. A team goes along its row, and each lane takes WIDTH neighbouring elements at a time. What a lane
// needs from the others is one number: the total of all that comes before its own elements.
//
// Few long rows are cut into parts. A first launch keeps ONLY_TOTALS, one for each part. In the second, a part starts
// from the totals of the parts before it. The order is fixed, so every run gives the same bits.
constexpr bool ONLY_TOTALS = $only_totals, PACKED_ROWS = $packed;
constexpr int IN_A_WARP = NEXT_LANE >= 32 ? 1 : LANES * NEXT_LANE > 32 ? 32 / NEXT_LANE : LANES;  // Lanes of a team.

struct Job {
    index_t count, length, parts, part_length, out_step, x_step;
    Loops<$dims> rows;
    T* out;
    const T* x;
    Wide* totals;
};

// Returns `carried` combined with the values of all earlier lanes, and combines those of all lanes into `carried`.
__device__ Wide total_before(Wide value, Wide& carried) {
    Wide before = carried;
    if constexpr (LANES == 1) carried = combine(carried, value);
    else {
        int lane = my_lane();
#pragma unroll
        for (int distance = 1; distance < IN_A_WARP; distance *= 2) {  // Each step doubles how far back a total goes.
            Wide earlier = from_thread(value, threadIdx.x + 32 - distance * NEXT_LANE);
            if (lane % IN_A_WARP >= distance) value = combine(earlier, value);
        }
        __shared__ Wide running[THREADS];
        const Wide* of_team = running + threadIdx.x - lane * NEXT_LANE;
        running[threadIdx.x] = value;
        __syncthreads();  // Every warp has written its running totals before any reads them.
#pragma unroll
        for (int last = IN_A_WARP - 1; last < LANES; last += IN_A_WARP) {  // A warp's last lane has its whole total.
            carried = combine(carried, of_team[last * NEXT_LANE]);
            if (last < lane) before = carried;
        }
        if (lane % IN_A_WARP) before = combine(before, of_team[(lane - 1) * NEXT_LANE]);
        __syncthreads();  // All have read them before the next call overwrites them.
    }
    return before;
}

extern "C" __global__ void __launch_bounds__(THREADS) scan(const Job job) {
    unsigned lane = my_lane(), parts = job.parts, part = blockIdx.x % parts;
    Position row = blockIdx.x / parts * Position(TEAMS) + my_team();
    bool has_row = row < Position(job.count);  // A thread that has none still has to reach the barriers.
    Offset at[ARRAYS] = {}, out_step = job.out_step, x_step = job.x_step;
    job.rows.advance(has_row ? row : 0, at);

    Wide carried = Wide($identity);
    if (!ONLY_TOTALS && part > 0) {
        Wide share = carried;
        for (unsigned other = lane; has_row && other < part; other += LANES)
            share = combine(share, job.totals[row * parts + other]);
        total_before(share, carried);
    }
    Offset start = part * job.part_length, end = min(start + job.part_length, job.length);
    for (; start < end; start += LANES * WIDTH) {
        Offset first = start + lane * WIDTH, mine = has_row ? end - first : 0;
        Vector<T, WIDTH> values = {};
        if (PACKED_ROWS && mine > 0) values = load<WIDTH>(job.x + at[1] + first);
        for (int i = 0; i < WIDTH; i++)
            if (!PACKED_ROWS && i < mine) values.at[i] = job.x[at[1] + (first + i) * x_step];
        Wide running[WIDTH], total = Wide($identity);
        for (int i = 0; i < WIDTH; i++) running[i] = total = i < mine ? combine(total, Wide(values.at[i])) : total;
        Wide before = total_before(total, carried);
        if (ONLY_TOTALS) continue;
        for (int i = 0; i < WIDTH; i++) values.at[i] = T(combine(before, running[i]));
        if (PACKED_ROWS && mine > 0) store(job.out + at[0] + first, values);
        for (int i = 0; i < WIDTH; i++)
            if (!PACKED_ROWS && i < mine) job.out[at[0] + (first + i) * out_step] = values.at[i];
    }
    if (ONLY_TOTALS && has_row && lane == 0) job.totals[row * parts + part] = carried;
}
