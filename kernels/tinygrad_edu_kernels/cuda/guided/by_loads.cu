// A tiled matmul that asks your Python function which elements each thread fetches.
// `answers` holds what it returned, for each tile along k and each thread.
constexpr int TILE = 16, NONE = -2147483647 - 1;

extern "C" __global__ void by_loads(const float* a, const float* b, float* c, int m, int n, int k,
                                    const int2* answers) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int y = threadIdx.y, x = threadIdx.x, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;

    float total = 0;
    for (int tile = 0; tile * TILE < k; tile++) {
        auto [in_a, in_b] = answers[(tile * gridDim.y * TILE + row) * gridDim.x * TILE + column];
        a_tile[y][x] = in_a == NONE ? 0.0f : a[in_a];
        b_tile[y][x] = in_b == NONE ? 0.0f : b[in_b];
        __syncthreads();  // The tiles are complete.
        for (int step = 0; step < TILE; step++)
            total += a_tile[y][step] * b_tile[step][x];
        __syncthreads();  // The tiles may be overwritten.
    }
    if (row < m && column < n) c[row * n + column] = total;
}
