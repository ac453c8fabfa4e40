// What an H100 or H200 adds: an engine that copies whole boxes between global and shared memory, barriers that wait for
// its bytes, and `wgmma`, by which a group of four warps multiplies 64 rows, straight from shared memory.
constexpr int GROUP = 128;  // Threads.
constexpr int LINE = 64;    // Elements of 16 bits. A box is so wide.

struct alignas(64) TensorMap { index_t opaque[16]; };  // The driver's description of an array, for the copy engine.

__device__ unsigned in_shared(const void* place) { return __cvta_generic_to_shared(place); }
// The shuffle shows the compiler that a warp's threads agree.
__device__ int warp_number() { return __shfl_sync(0xffffffff, threadIdx.x / 32, 0); }

// It opens when all whom it expects have arrived, and all bytes that were announced. Then it starts its next round.
struct Barrier {
    index_t state;
    __device__ void expect(int count) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(in_shared(this)), "r"(count) : "memory");
    }
    __device__ void arrive() { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(in_shared(this)) : "memory"); }
    __device__ void announce(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(in_shared(this)), "r"(bytes) : "memory");
    }
    __device__ void wait(int round) {
        for (int open = 0; !open;)
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                         : "=r"(open) : "r"(in_shared(this)), "r"(round & 1) : "memory");
    }
};

// The copy engine sees what a thread has written to shared memory only after this.
__device__ void show_to_copy_engine() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Each copy is asked for by one thread, and fills in zeros beyond the array's edges. Coordinates go innermost first.
#define COPY_IN(kind) "cp.async.bulk" kind ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], "
__device__ void copy_bytes(void* to, Barrier& arrived, const void* from, int bytes) {
    asm volatile(COPY_IN("") "[%2], %3, [%1];" ::"r"(in_shared(to)), "r"(in_shared(&arrived)), "l"(from), "r"(bytes)
                 : "memory");
}
__device__ void copy_box(void* to, Barrier& arrived, const TensorMap& map, int x, int y) {
    asm volatile(COPY_IN(".tensor.2d") "[%2, {%3, %4}], [%1];"
                 ::"r"(in_shared(to)), "r"(in_shared(&arrived)), "l"(&map), "r"(x), "r"(y) : "memory");
}
__device__ void copy_box(void* to, Barrier& arrived, const TensorMap& map, int4 at) {
    asm volatile(COPY_IN(".tensor.4d") "[%2, {%3, %4, %5, %6}], [%1];"
                 ::"r"(in_shared(to)), "r"(in_shared(&arrived)), "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w)
                 : "memory");
}
// A line for each window of a convolution, from the one whose corner is `at` on: the pixel that lies so far inside it.
__device__ void copy_pixels(void* to, Barrier& arrived, const TensorMap& map, int4 at, short right, short down) {
    asm volatile(COPY_IN(".tensor.4d.im2col") "[%2, {%3, %4, %5, %6}], [%1], {%7, %8};"
                 ::"r"(in_shared(to)), "r"(in_shared(&arrived)), "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w),
                   "h"(right), "h"(down) : "memory");
}
// What lies beyond the edges is left out.
__device__ void copy_out(const void* from, const TensorMap& map, int x, int y) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2, %3}], [%0];"
                 "cp.async.bulk.commit_group;"
                 ::"r"(in_shared(from)), "l"(&map), "r"(x), "r"(y) : "memory");
}
template <int ALL_BUT>
__device__ void wait_until_copies_have_read() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(ALL_BUT) : "memory");
}

// Boxes side by side in shared memory. The copy engine swizzles each line: it swaps its 8 pieces of 16 bytes about, by
// the line's number, so that a column's pieces lie in different banks.
template <typename T, int ROWS, int COLUMNS>
struct alignas(1024) Panel {
    T at[COLUMNS / LINE][ROWS][LINE];

    __device__ T* swizzled(int row, int column) { return &at[column / LINE][row][column % LINE ^ row % 8 * 8]; }

    // Tells `wgmma` of 16 steps of k, from `first` on in the other direction: their address, how far it is to the next
    // box and to the next 8 lines, and that they are swizzled. k goes along the lines, or else across them.
    template <bool ALONG_K>
    __device__ unsigned long long describe(int first, int k) const {
        int row = ALONG_K ? first : k, column = ALONG_K ? k : first;
        unsigned address = in_shared(this) / 16 + ((column / LINE * ROWS + row) * LINE + column % LINE) / 8;
        return (address + (ALONG_K ? 1 : sizeof at[0] / 16) * 0x10000u) | 1024ull / 16 << 32 | 1ull << 62;
    }
};

// `wgmma<A_ALONG_K, B_ALONG_K>(totals, a, b, adds)` starts totals = a @ b.T, or +=, for 16 steps of k. `a` is
// described, or a Fragment in registers. The instruction names each of its registers, so hopper.py writes these
// functions.
$wgmma

// `wgmma` runs in the background. Those between these two calls are a batch, which is waited for as a whole.
__device__ void begin_batch() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ void end_batch() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int ALL_BUT>
__device__ void wait_for_batches() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(ALL_BUT) : "memory"); }

// The compiler does not know that a batch goes on writing its totals. This keeps their uses on their side of a wait.
template <int PATCHES>
__device__ void pin(Patch (&totals)[PATCHES]) {
#pragma unroll
    for (int i = 0; i < 4 * PATCHES; i++) asm volatile("" : "+f"(totals[i / 4][i % 4])::"memory");
}

// Two floats in 16 bits each, in one register.
template <typename T>
__device__ unsigned pair_of(float first, float second) {
    unsigned pair;
    if constexpr (is_same<T, bfloat16>) asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    else asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

