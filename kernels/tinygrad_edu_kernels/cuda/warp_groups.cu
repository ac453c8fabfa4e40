// Changed from async_copies.cu: threads no longer move operands at all. It needs an H100 or H200.
//
// One thread asks the copy engine for whole boxes of 64 x 64, which fills in zeros beyond the edges. Two groups of four
// warps then each run `wgmma` on 64 rows, straight from shared memory. They meet the copier only at barriers in shared
// memory, two for each stage. A block takes tile after tile, so the next one's operands arrive during the epilogue.
constexpr int STAGES = $stages, GROUP = 128, BOX = 64, BOX_BYTES = BOX * DEPTH * 2;
constexpr int A_BYTES = TILE_M / BOX * BOX_BYTES, STAGE_BYTES = A_BYTES + TILE_N / BOX * BOX_BYTES;

struct alignas(64) TensorMap { index_t opaque[16]; };  // The driver's description of a matrix, for the copy engine.

// It opens when all whom it expects have arrived, and all bytes that were announced. Then it starts over.
struct Barrier {
    index_t state;
    __device__ unsigned place() const { return __cvta_generic_to_shared(this); }
    __device__ void expect(int count) { asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(place()), "r"(count)); }
    __device__ void arrive() { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(place()) : "memory"); }
    __device__ void announce(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(place()), "r"(bytes) : "memory");
    }
    __device__ void wait(int round) {
        for (int open = 0; !open;)
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                         : "=r"(open) : "r"(place()), "r"(round & 1) : "memory");
    }
};

template <typename X, int SIDE>
__device__ void copy_boxes(unsigned to, const TensorMap& map, int first_row, int k, Barrier& arrived) {
#pragma unroll
    for (int row = first_row; row < first_row + SIDE; row += BOX, to += BOX_BYTES)
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                     "[%0], [%1, {%2, %3}], [%4];"
                     ::"r"(to), "l"(&map), "r"(X::ALONG_K ? k : row), "r"(X::ALONG_K ? row : k), "r"(arrived.place())
                     : "memory");
}

// Tells `wgmma` where a step of 16 lies: its address, how far it is to the next box and to the next 8 lines, and that
// the copy engine has shuffled each line's 128 bytes over the banks.
template <typename X>
__device__ unsigned long long describe(unsigned boxes, int step) {
    unsigned long long address = (boxes + step * (X::ALONG_K ? 32 : 16 * 128)) & 0x3ffff;
    return address / 16 | (X::ALONG_K ? 1 : BOX_BYTES / 16) << 16 | 1024ull / 16 << 32 | 1ull << 62;
}

extern "C" __global__ void __launch_bounds__(2 * GROUP + 32, $resident)
warp_groups(const Product job, const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap b_map) {
    extern __shared__ char room[];
    __shared__ Barrier filled[STAGES], emptied[STAGES];
    unsigned stages = (unsigned(__cvta_generic_to_shared(room)) + 1023) / 1024 * 1024, turn = 0, tiles = job.tiles;
    if (threadIdx.x == 0) {
        for (int stage = 0; stage < STAGES; stage++) filled[stage].expect(1), emptied[stage].expect(2 * GROUP / 32);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncthreads();  // The barriers are ready.

    if (threadIdx.x == 2 * GROUP) {
        for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
            Work work = work_on(job, tile);
            for (Offset k = work.first_k; k < work.end_k; k += DEPTH, turn++) {
                unsigned stage = turn % STAGES, boxes = stages + stage * STAGE_BYTES;
                if (turn >= STAGES) emptied[stage].wait(turn / STAGES - 1);
                filled[stage].announce(STAGE_BYTES);
                copy_boxes<A, TILE_M>(boxes, a_map, work.top, k, filled[stage]);
                copy_boxes<B, TILE_N>(boxes + A_BYTES, b_map, work.left, k, filled[stage]);
            }
        }
    }
    int warp = __shfl_sync(0xffffffff, threadIdx.x / 32, 0);  // This shows the compiler that a warp's threads agree.
    if (warp >= 2 * GROUP / 32) return;

    auto hand_back = [&] { if (threadIdx.x % 32 == 0) emptied[(turn - 1) % STAGES].arrive(); };
    for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        Work work = work_on(job, tile);
        Patch totals[TILE_N / 8];
        for (Offset k = work.first_k; k < work.end_k; k += DEPTH, turn++) {
            unsigned stage = turn % STAGES, boxes = stages + stage * STAGE_BYTES;
            filled[stage].wait(turn / STAGES);
            asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
            for (int step = 0; step < DEPTH / 16; step++) {
                auto a = describe<A>(boxes + warp / 4 * BOX_BYTES, step), b = describe<B>(boxes + A_BYTES, step);
                int adds = k > work.first_k || step > 0;  // The first overwrites the totals.
                WGMMA(totals, a, b, adds, !A::ALONG_K, !B::ALONG_K);
            }
            asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
            if (k > work.first_k) hand_back();  // These four are still running, and the stage before is done with.
        }
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
        hand_back();
#pragma unroll
        for (int j = 0; j < TILE_N / 8; j += 2) {
            for (int i = 0; i < 8; i++) asm volatile("" : "+f"(totals[j + i / 4][i % 4]));  // Not read before the wait.
            for_each_four(totals[j], totals[j + 1], [&](int row, int column, Vector<float, 4> four) {
                finish(job, work, work.top + 16 * warp + row, work.left + 8 * j + column, four);
            });
        }
    }
}
