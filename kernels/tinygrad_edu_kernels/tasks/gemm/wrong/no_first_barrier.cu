// Wrong: nothing makes a thread wait until the others have filled the tiles.
constexpr int TILE = 16;

extern "C" __global__ void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int y = threadIdx.y, x = threadIdx.x;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;

    float total = 0;
    for (int tile_k = 0; tile_k < k; tile_k += TILE) {
        a_tile[y][x] = row < m && tile_k + x < k ? a[row * k + tile_k + x] : 0.0f;
        b_tile[y][x] = tile_k + y < k && column < n ? b[(tile_k + y) * n + column] : 0.0f;
        for (int step = 0; step < TILE; step++)
            total += a_tile[y][step] * b_tile[step][x];
        __syncthreads();  // Everyone has read them before they are overwritten.
    }
    if (row < m && column < n) c[row * n + column] = total;
}
