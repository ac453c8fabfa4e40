// Changed from async_copies.cu: threads no longer move operands at all. It needs an H100 or H200.
//
// One thread asks the copy engine for whole boxes of 64 x 64. Each group of four warps then runs `wgmma` on 64 rows,
// straight from shared memory. They meet the copier only at barriers in shared memory, two for each stage. A block
// takes tile after tile, so the next one's operands arrive during the epilogue, and this one's results leave after it.
constexpr int STAGES = $stages, WARPS = TILE_M / 16, STRIPS = $strips, BAND = 2048 / TILE_M;
constexpr bool ALIKE_IN_EACH_ROW = $alike_in_each_row;  // The epilogue's operands, as a bias is.
constexpr bool A_IS_WINDOWS = $a_is_windows, B_IS_WINDOWS = $b_is_windows;

template <typename X, int SIDE>
using Tile = Panel<typename X::T, X::ALONG_K ? SIDE : DEPTH, X::ALONG_K ? DEPTH : SIDE>;
typedef Panel<A::T, 16, LINE> Strip;  // Of a warp's results, on their way out. There are none unless C has 16 bits too.

struct Stage {
    Tile<A, TILE_M> a;
    Tile<B, TILE_N> b;
};

template <typename X, int SIDE, bool IS_WINDOWS>
__device__ void fill(Tile<X, SIDE>& tile, Barrier& arrived, const TensorMap& map, const Windows& windows, int rows,
                     int first_row, int k) {
#pragma unroll
    for (int box = 0; box < SIDE / LINE; box++) {
        void* to = X::ALONG_K ? tile.at[0][box * LINE] : tile.at[box][0];
        int row = min(first_row + box * LINE, (rows - 1) / LINE * LINE);  // Totals beyond the edge are never stored.
        if constexpr (IS_WINDOWS) windows.copy_box(to, arrived, map, X::ALONG_K ? k : row, X::ALONG_K ? row : k);
        else copy_box(to, arrived, map, X::ALONG_K ? k : row, X::ALONG_K ? row : k);
    }
}

// Tiles are taken column by column within a band of rows. Those that run together then share both of their operands,
// and find them in the L2 cache. Row by row, all of a wide B would come from memory again for each row.
__device__ Work work_in_bands(const Product& job, unsigned turn) {
    unsigned across = (job.b.rows + TILE_N - 1) / TILE_N, down = (job.a.rows + TILE_M - 1) / TILE_M;
    unsigned top = turn / across % down / BAND * BAND, rows = min(BAND, down - top);
    unsigned within = turn % (across * down) - top * across;
    return work_on(job, turn - within + within % rows * across + within / rows);
}

// Where the epilogue's operands lie for two neighbouring totals. Beyond the edges, those of the last two will do.
struct Operands {
    static constexpr int WIDTH = 2;
    const Product& job;
    Offset at[$arrays];

    __device__ Operands(const Product& job, Offset row, Offset column) : job(job) {
        row = ALIKE_IN_EACH_ROW ? 0 : min(row, Offset(job.a.rows) - 1);
        column = min(column, Offset(job.b.rows) - WIDTH);
        for (int array = 0; array < $arrays; array++)
            at[array] = row * Offset(job.strides[array][0]) + column * step(array);
    }
    __device__ Offset step(int array) const { return job.strides[array][1]; }

    // The epilogue's loads, but only into the cache. The tensor cores are idle while an epilogue waits for memory.
    template <int, Lie, typename T>
    __device__ static int load(const T* place, Offset) {
        asm volatile("prefetch.global.L1 [%0];" ::"l"(place));
        return 0;
    }
    __device__ void prefetch() const {
        auto& loops = *this;
        $loads
    }
};

// The epilogue of two neighbouring totals, as in `finish`.
__device__ unsigned finished_pair(const Product& job, Offset row, Offset column, float first, float second) {
    constexpr int WIDTH = Operands::WIDTH;
    Operands loops(job, row, column);
    auto& at = loops.at;
    $loads
    Vector<C::T, WIDTH> totals, results;
    unsigned pair = pair_of<A::T>(first, second);
    memcpy(&totals, &pair, sizeof pair);
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        C::T v0 = totals.at[i];
        $statements
        results.at[i] = result;
    }
    memcpy(&pair, &results, sizeof pair);
    return pair;
}

extern "C" __global__ void __launch_bounds__(32 * WARPS + 32, $resident)
warp_groups(const Product job, const Windows windows, const __grid_constant__ TensorMap a_map,
            const __grid_constant__ TensorMap b_map, const __grid_constant__ TensorMap c_map) {
    extern __shared__ Stage stages[];
    Strip* strips = (Strip*)(stages + STAGES);
    Barrier *filled = (Barrier*)(strips + WARPS * STRIPS), *emptied = filled + STAGES;
    unsigned turn = 0, tiles = job.tiles, strips_sent = 0;
    if (threadIdx.x == 0) {
        for (int stage = 0; stage < STAGES; stage++) filled[stage].expect(1), emptied[stage].expect(WARPS);
        show_to_copy_engine();
    }
    __syncthreads();  // The barriers are ready.

    int warp = warp_number(), lane = threadIdx.x % 32;
    if (warp == WARPS) {
        for (unsigned tile = blockIdx.x; lane == 0 && tile < tiles; tile += gridDim.x) {
            Work work = work_in_bands(job, tile);
            for (Offset k = work.first_k; k < work.end_k; k += DEPTH, turn++) {
                unsigned now = turn % STAGES;
                if (turn >= STAGES) emptied[now].wait(turn / STAGES - 1);  // All have read what this overwrites.
                filled[now].announce(sizeof(Stage));
                fill<A, TILE_M, A_IS_WINDOWS>(stages[now].a, filled[now], a_map, windows, job.a.rows, work.top, k);
                fill<B, TILE_N, B_IS_WINDOWS>(stages[now].b, filled[now], b_map, windows, job.b.rows, work.left, k);
            }
        }
        return;
    }

    auto hand_back = [&] { if (lane == 0) emptied[(turn - 1) % STAGES].arrive(); };
    Work next = work_in_bands(job, blockIdx.x);
    for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        Work work = next;
        Patch totals[TILE_N / 8];
        if (STRIPS > 0) Operands(job, work.top + 16 * warp + lane % 16, work.left + lane * (TILE_N / 32)).prefetch();
        for (Offset k = work.first_k; k < work.end_k; k += DEPTH, turn++) {
            const Stage& stage = stages[turn % STAGES];
            filled[turn % STAGES].wait(turn / STAGES);  // The stage has arrived.
            begin_batch();
#pragma unroll
            for (int step = 0; step < DEPTH; step += 16) {
                auto a = stage.a.describe<A::ALONG_K>(warp / 4 * 64, step), b = stage.b.describe<B::ALONG_K>(0, step);
                wgmma<A::ALONG_K, B::ALONG_K>(totals, a, b, k > work.first_k || step > 0);
            }
            end_batch(), wait_for_batches<1>();
            if (k > work.first_k) hand_back();  // This batch is still running, and the stage before is done with.
            else next = work_in_bands(job, tile + gridDim.x);  // Its divisions are hidden behind the first batch.
        }
        wait_for_batches<0>(), pin(totals);
        hand_back();
        Offset top = work.top + 16 * warp;
        if constexpr (STRIPS > 0) {
#pragma unroll
            for (int left = 0; left < TILE_N; left += LINE) {
                Strip& strip = strips[warp * STRIPS + strips_sent++ % STRIPS];
                if (lane == 0) wait_until_copies_have_read<STRIPS - 1>();
                __syncwarp();  // What was in the strip has left.
#pragma unroll
                for (int i = 0; i < LINE / 4; i++) {
                    int row = lane / 4 + i % 2 * 8, column = i / 2 * 8 + lane % 4 * 2;
                    const float* pair = totals[left / 8 + i / 2] + i % 2 * 2;
                    unsigned finished = finished_pair(job, top + row, work.left + left + column, pair[0], pair[1]);
                    *(unsigned*)strip.swizzled(row, column) = finished;
                }
                show_to_copy_engine();
                __syncwarp();  // The strip is complete.
                if (lane == 0) copy_out(&strip, c_map, work.left + left, top);
            }
        } else {
#pragma unroll
            for (int j = 0; j < TILE_N / 8; j += 2)
                for_each_four(totals[j], totals[j + 1], [&](int row, int column, Vector<float, 4> four) {
                    finish(job, work, top + row, work.left + 8 * j + column, four);
                });
        }
    }
    if (STRIPS > 0 && lane == 0) wait_until_copies_have_read<0>();  // Shared memory must outlive them.
}
