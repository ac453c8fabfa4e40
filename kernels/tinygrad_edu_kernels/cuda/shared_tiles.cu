// Changed from coalesced.cu: a block keeps a tile of A and a tile of B in shared memory.
//
// Its 16 x 16 threads fetch the tiles together, one element each, and then each reads a whole row and column from
// there. So every element that comes from global memory is used 16 times.
constexpr int TILE = 16;

extern "C" __global__ void shared_tiles(T* a, T* b, T* c, Sizes sizes) {
    __shared__ T a_tile[TILE][TILE], b_tile[TILE][TILE];
    auto [A, B, C, top, left] = work_of_block(TILE, a, b, c, sizes);
    int y = threadIdx.y, x = threadIdx.x;
    index_t row = top + y, column = left + x;  // Even a thread outside C stays, to fetch for the others.

    T total = 0;
    for (index_t tile_k = 0; tile_k < sizes.k; tile_k += TILE) {
        a_tile[y][x] = A.has(row, tile_k + x) ? A(row, tile_k + x) : T(0);
        b_tile[y][x] = B.has(tile_k + y, column) ? B(tile_k + y, column) : T(0);
        __syncthreads();  // Both tiles are complete before any thread reads them.

        for (int step = 0; step < TILE; step++)
            total += a_tile[y][step] * b_tile[step][x];
        __syncthreads();  // All have finished reading before the next tiles overwrite these.
    }
    if (C.has(row, column)) C(row, column) = total;
}
