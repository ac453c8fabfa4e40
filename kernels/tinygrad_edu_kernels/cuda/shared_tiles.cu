// Matrix multiplication in shared-memory tiles.
//
// A block of 16 x 16 threads computes one tile of C. The threads fetch a tile of A and a tile of B together, one
// element each, and then each reads a whole row and column from shared memory. So every element fetched from global
// memory is used 16 times.
typedef $type T;
constexpr int TILE = 16;

extern "C" __global__ void shared_tiles(index_t m, index_t n, index_t k, Nest<2> batch, T* c,
                                        const T* a, index_t a_row_stride, index_t a_k_stride,
                                        const T* b, index_t b_k_stride, index_t b_column_stride) {
    __shared__ T a_tile[TILE][TILE], b_tile[TILE][TILE];

    // The grid is one long line of tiles, because only its first axis may be longer than 65,535.
    index_t tiles_across = (n + TILE - 1) / TILE, tiles_down = (m + TILE - 1) / TILE;
    index_t matrix = blockIdx.x / (tiles_across * tiles_down);
    index_t row = blockIdx.x / tiles_across % tiles_down * TILE + threadIdx.y;
    index_t column = blockIdx.x % tiles_across * TILE + threadIdx.x;
    index_t start[2];
    batch.locate(matrix, start);
    a += start[0] + row * a_row_stride;
    b += start[1] + column * b_column_stride;

    T total = 0;
    for (index_t tile_k = 0; tile_k < k; tile_k += TILE) {
        index_t a_k = tile_k + threadIdx.x, b_k = tile_k + threadIdx.y;
        a_tile[threadIdx.y][threadIdx.x] = row < m && a_k < k ? a[a_k * a_k_stride] : T(0);
        b_tile[threadIdx.y][threadIdx.x] = column < n && b_k < k ? b[b_k * b_k_stride] : T(0);
        __syncthreads();  // Both tiles are complete before any thread reads them.

        for (int step = 0; step < TILE; step++) total += a_tile[threadIdx.y][step] * b_tile[step][threadIdx.x];
        __syncthreads();  // Every thread has finished reading before the next tiles overwrite these.
    }
    if (row < m && column < n) c[(matrix * m + row) * n + column] = total;
}
