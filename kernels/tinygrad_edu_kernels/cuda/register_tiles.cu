// Changed from shared_tiles.cu: each thread computes 4 x 4 elements of C, and keeps their totals in registers.
//
// It reads 4 values of A and 4 of B from shared memory, and multiplies each with each. That is 16 products for 8
// reads, where there was 1 for 2. The block's tile grows to 64 x 64, so what it fetches is used 64 times.
constexpr int SIDE = 16, EACH = 4, TILE = SIDE * EACH, DEPTH = 16;

extern "C" __global__ void register_tiles(T* a, T* b, T* c, Sizes sizes) {
    __shared__ T a_tile[TILE][DEPTH], b_tile[DEPTH][TILE + SIDE];  // Padded, so that two rows use different banks.
    auto [A, B, C, top, left] = work_of_block(TILE, a, b, c, sizes);
    int y = threadIdx.y, x = threadIdx.x;  // Its rows and columns are 16 apart, so neighbours stay neighbours.

    T totals[EACH][EACH] = {};
    for (index_t tile_k = 0; tile_k < sizes.k; tile_k += DEPTH) {
        for (int i = 0; i < EACH; i++) {
            int row = y + i * SIDE, column = x + i * SIDE;
            a_tile[row][x] = A.has(top + row, tile_k + x) ? A(top + row, tile_k + x) : T(0);
            b_tile[y][column] = B.has(tile_k + y, left + column) ? B(tile_k + y, left + column) : T(0);
        }
        __syncthreads();  // Both tiles are complete before any thread reads them.

#pragma unroll  // Registers have no addresses, so every index into these arrays must be a constant.
        for (int step = 0; step < DEPTH; step++) {
            T from_a[EACH], from_b[EACH];
            for (int i = 0; i < EACH; i++) from_a[i] = a_tile[y + i * SIDE][step];
            for (int j = 0; j < EACH; j++) from_b[j] = b_tile[step][x + j * SIDE];
            for (int i = 0; i < EACH; i++)
                for (int j = 0; j < EACH; j++) totals[i][j] += from_a[i] * from_b[j];
        }
        __syncthreads();  // All have finished reading before the next tiles overwrite these.
    }
#pragma unroll
    for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++) {
            index_t row = top + y + i * SIDE, column = left + x + j * SIDE;
            if (C.has(row, column)) C(row, column) = totals[i][j];
        }
}
