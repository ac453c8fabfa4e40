// Wrong: the last tiles reach beyond the matrices.
constexpr int TILE = 16;

extern "C" __global__ void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int y = threadIdx.y, x = threadIdx.x;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;

    float total = 0;
    for (int tile_k = 0; tile_k < k; tile_k += TILE) {
        a_tile[y][x] = a[row * k + tile_k + x];
        b_tile[y][x] = b[(tile_k + y) * n + column];
        __syncthreads();  // The tiles are complete before anyone reads them.
        for (int step = 0; step < TILE; step++)
            total += a_tile[y][step] * b_tile[step][x];
        __syncthreads();  // Everyone has read them before they are overwritten.
    }
    if (row < m && column < n) c[row * n + column] = total;
}
