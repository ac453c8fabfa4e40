// Changed from half_pairs.cu: a tensor core does the arithmetic. The engine runs this rung on a T4.
//
// A thread's own multiply-add does 2 operations. One `mma` does 4,096 for its warp: as many as 64 of those in each
// thread. It takes its operands as fragments, which mma.cuh describes.
extern "C" __global__ void __launch_bounds__(THREADS, $resident) tensor_cores(const Product job) {
    __shared__ Tile<A, TILE_M> a_tile;
    __shared__ Tile<B, TILE_N> b_tile;
    Work work = work_on(job, blockIdx.x);
    Warp warp;
    for (Offset k = work.first_k; k < work.end_k; k += DEPTH) {
        a_tile.fill(job.a, work.a, work.top, k, work.end_k, ThroughRegisters<A>());
        b_tile.fill(job.b, work.b, work.left, k, work.end_k, ThroughRegisters<B>());
        __syncthreads();  // Both tiles are complete before any warp reads them.
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            Warp::Fragments fragments = warp.read(a_tile, b_tile, step);  // ldmatrix
            warp.add_product(fragments);                                  // mma
        }
        __syncthreads();  // All have finished reading before the next tiles overwrite these.
    }
    warp.store_totals(job, work);
}
