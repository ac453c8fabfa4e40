// Changed from tensor_cores.cu: the tensor cores no longer wait for memory. It needs an A100 or later.
//
// `cp.async` copies from global to shared memory in the background, and ties up no register. So the tiles of several
// turns can be under way at once, each into a stage of its own. The copies are spread between the steps, so the
// tensor cores always have work meanwhile. Fragments are read one step ahead, too.
constexpr int STAGES = $stages;

template <typename X>
struct InTheBackground {
    __device__ void operator()(typename X::T* to, const typename X::T* from, bool inside) const {
        unsigned place = __cvta_generic_to_shared(to);
        if constexpr (X::WIDTH == 1) ThroughRegisters<X>()(to, from, inside);  // The operand is not aligned.
        else asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(from), "r"(16 * inside));
    }
};

template <int GROUPS>
__device__ void wait_for_all_but() {
    asm volatile("cp.async.wait_group %0;" ::"n"(GROUPS) : "memory");
}

struct Stage {
    Tile<A, TILE_M> a;
    Tile<B, TILE_N> b;
};

extern "C" __global__ void __launch_bounds__(THREADS, $resident) async_copies(const Product job) {
    extern __shared__ Stage stages[];
    Work work = work_on(job, blockIdx.x);
    auto start_copying = [&](int stage, Offset k, int part, int parts) {
        stages[stage].a.fill(job.a, work.a, work.top, k, work.end_k, InTheBackground<A>(), part, parts);
        stages[stage].b.fill(job.b, work.b, work.left, k, work.end_k, InTheBackground<B>(), part, parts);
        if (part == parts - 1) asm volatile("cp.async.commit_group;" ::: "memory");
    };
#pragma unroll 1
    for (int stage = 0; stage < STAGES - 1; stage++) start_copying(stage, work.first_k + stage * DEPTH, 0, 1);
    wait_for_all_but<STAGES - 2>();
    __syncthreads();  // Every thread's part of the first stage has arrived.

    Warp warp;
    Warp::Fragments fragments[2] = {warp.read(stages[0].a, stages[0].b, 0)};
    int now = 0, free = STAGES - 1;
#pragma unroll 1
    for (Offset k = work.first_k; k < work.end_k; k += DEPTH) {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            if (step == STEPS - 1) {
                wait_for_all_but<STAGES - 2>();
                __syncthreads();  // The next stage has arrived, and all have finished reading this one.
                free = now, now = now + 1 == STAGES ? 0 : now + 1;
            }
            fragments[(step + 1) % 2] = warp.read(stages[now].a, stages[now].b, (step + 1) % STEPS);
            warp.add_product(fragments[step % 2]);
            if (step < STEPS - 1) start_copying(free, k + (STAGES - 1) * DEPTH, step, STEPS - 1);
        }
    }
    wait_for_all_but<0>();
    warp.store_totals(job, work);
}
