// Changed from warp_tiles.cu: the kernel is compiled to fit the product. The engine runs it on float32.
//
// Whether vectors are aligned is settled beforehand, so the loop tests nothing but k. The tile is as large as still
// leaves work for every multiprocessor. If that is small, SLICES groups of warps each take a part of its depth. And a
// thread reads the next step's values while it multiplies this step's, even across the barrier.
constexpr int EACH_M = $each_m, EACH_N = $each_n, SLICES = $slices;  // A thread has EACH_M x EACH_N totals.
constexpr int SLICE = TILE_M / EACH_M * TILE_N / EACH_N, THREADS = SLICES * SLICE, STEPS = DEPTH / SLICES;

// Takes a thread's vectors of each tile of X from global to shared memory.
template <typename X, int SIDE>
struct Carrier {
    static constexpr int WIDTH = X::WIDTH, ELEMENTS = SIDE * DEPTH, AT_ONCE = THREADS * WIDTH;
    static constexpr int COUNT = (ELEMENTS + AT_ONCE - 1) / AT_ONCE;
    const X& x;
    const typename X::T* rows[COUNT];
    Vector<typename X::T, WIDTH> held[COUNT];

    // Where the tile's nth element lies. Along k, runs of 8 fill a sector, and land in different banks.
    __device__ static int side_of(unsigned n) { return X::ALONG_K ? n / 8 % SIDE : n % SIDE; }
    __device__ static int depth_of(unsigned n) { return X::ALONG_K ? n % 8 + n / (8 * SIDE) * 8 : n / SIDE; }
    __device__ static int side(int i) { return side_of(threadIdx.x % THREADS * WIDTH) + side_of(i * AT_ONCE); }
    __device__ static int depth(int i) { return depth_of(threadIdx.x % THREADS * WIDTH) + depth_of(i * AT_ONCE); }
    __device__ static bool takes_part() { return AT_ONCE <= ELEMENTS || threadIdx.x * WIDTH < ELEMENTS; }

    __device__ Carrier(const X& x, const typename X::T* data, Offset first_row) : x(x) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) rows[i] = data + x.row_or_last(first_row + side(i));
    }
    __device__ void fetch(Offset first_k, Offset end_k) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            Offset k = first_k + depth(i);
            held[i] = {};
            if (takes_part() && k < end_k) held[i] = load<WIDTH>(rows[i] + x.depth(k));
        }
    }
    __device__ void put(Total (&tile)[DEPTH][SIDE + 4]) const {
        if (!takes_part()) return;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            Vector<Total, WIDTH> values;
            for (int j = 0; j < WIDTH; j++) values.at[j] = held[i].at[j];
            store<X::ALONG_K ? APART : PACKED>(&tile[depth(i)][side(i)], values, SIDE + 4);
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, $resident) fitted_tiles(const Product job) {
    __shared__ alignas(16) Total a_tiles[2][DEPTH][TILE_M + 4], b_tiles[2][DEPTH][TILE_N + 4];
    Work work = work_on(job, blockIdx.x);
    constexpr int WARPS_ACROSS = TILE_N / (8 * EACH_N);
    int slice = SLICES > 1 ? threadIdx.x / SLICE : 0, warp = threadIdx.x % SLICE / 32, lane = threadIdx.x % 32;
    int y = warp / WARPS_ACROSS * 4 * EACH_M + (lane / 16 * 2 + lane % 2) * 4;  // The corner of its first 4 x 4 patch.
    int x = warp % WARPS_ACROSS * 8 * EACH_N + lane / 2 % 8 * 4;
    Carrier<A, TILE_M> of_a(job.a, work.a, work.top);
    Carrier<B, TILE_N> of_b(job.b, work.b, work.left);

    Vector<Total, 4> totals[EACH_M][EACH_N / 4] = {}, from_a[2][EACH_M / 4], from_b[2][EACH_N / 4];
    int now = 0;  // Which buffer is being read.
    auto read = [&](int step) {
        int k = slice * STEPS + step;
        for (int i = 0; i < EACH_M / 4; i++) from_a[step % 2][i] = load<4>(&a_tiles[now][k][y + i * 16]);
        for (int j = 0; j < EACH_N / 4; j++) from_b[step % 2][j] = load<4>(&b_tiles[now][k][x + j * 32]);
    };
    of_a.fetch(work.first_k, work.end_k), of_b.fetch(work.first_k, work.end_k);
    of_a.put(a_tiles[0]), of_b.put(b_tiles[0]);
    __syncthreads();  // The first buffer is complete.
    read(0);
#pragma unroll 1
    for (Offset k = work.first_k; k < work.end_k; k += DEPTH) {
        of_a.fetch(k + DEPTH, work.end_k), of_b.fetch(k + DEPTH, work.end_k);
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            if (step == STEPS - 1) {
                now ^= 1;
                of_a.put(a_tiles[now]), of_b.put(b_tiles[now]);
                __syncthreads();  // This buffer is complete, and all have finished reading the other.
            }
            read((step + 1) % STEPS);
#pragma unroll
            for (int i = 0; i < EACH_M; i++)
#pragma unroll
                for (int turn = 0; turn < EACH_N; turn++) {
                    int j = i % 2 ? EACH_N - 1 - turn : turn;  // To and fro, so that one operand always stays.
                    totals[i][j / 4].at[j % 4] += from_a[step % 2][i / 4].at[i % 4] * from_b[step % 2][j / 4].at[j % 4];
                }
        }
    }
    if constexpr (SLICES > 1) {
        constexpr int COUNT = EACH_M * EACH_N / 4;
        __shared__ Vector<Total, 4> partial[SLICES - (SLICES > 1)][COUNT][SLICE];
#pragma unroll
        for (int n = 0; n < COUNT; n++)
            if (slice) partial[slice - 1][n][threadIdx.x % SLICE] = totals[n % EACH_M][n / EACH_M];
        __syncthreads();  // The other slices have written before the first reads.
        if (slice) return;
#pragma unroll
        for (int n = 0; n < COUNT; n++)
            for (int other = 0; other < SLICES - 1; other++) {
                Vector<Total, 4> more = partial[other][n][threadIdx.x];
                for (int j = 0; j < 4; j++) totals[n % EACH_M][n / EACH_M].at[j] += more.at[j];
            }
    }
#pragma unroll
    for (int i = 0; i < EACH_M; i++)
#pragma unroll
        for (int j = 0; j < EACH_N / 4; j++)
            finish(job, work, work.top + y + i / 4 * 16 + i % 4, work.left + x + j * 32, totals[i][j]);
}
