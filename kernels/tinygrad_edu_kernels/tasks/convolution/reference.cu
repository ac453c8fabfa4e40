constexpr int SIZE = 5, HALO = SIZE / 2;

extern "C" __global__ void convolution(const float* image, const float* weights, float* out, int height, int width) {
    __shared__ float tile[8 + 2 * HALO][32 + 2 * HALO], filter[SIZE * SIZE];
    int top = blockIdx.y * 8, left = blockIdx.x * 32, y = threadIdx.y, x = threadIdx.x;
    if (y == 0 && x < SIZE * SIZE) filter[x] = weights[x];
    for (int i = y; i < 8 + 2 * HALO; i += 8)
        for (int j = x; j < 32 + 2 * HALO; j += 32) {
            int row = top + i - HALO, column = left + j - HALO;
            tile[i][j] = row >= 0 && row < height && column >= 0 && column < width ? image[row * width + column] : 0.0f;
        }
    __syncthreads();  // The tile and the filter are complete before anyone reads them.

    float total = 0;
    for (int i = 0; i < SIZE; i++)
        for (int j = 0; j < SIZE; j++) total += filter[i * SIZE + j] * tile[y + i][x + j];
    if (top + y < height && left + x < width) out[(top + y) * width + left + x] = total;
}
