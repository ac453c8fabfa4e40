// Wrong: every thread fetches its 25 pixels itself.
constexpr int SIZE = 5, HALO = SIZE / 2;

extern "C" __global__ void convolution(const float* image, const float* weights, float* out, int height, int width) {
    int row = blockIdx.y * 8 + threadIdx.y, column = blockIdx.x * 32 + threadIdx.x;
    if (row >= height || column >= width) return;
    float total = 0;
    for (int i = max(row - HALO, 0); i <= min(row + HALO, height - 1); i++)
        for (int j = max(column - HALO, 0); j <= min(column + HALO, width - 1); j++)
            total += weights[(i - row + HALO) * SIZE + j - column + HALO] * image[i * width + j];
    out[row * width + column] = total;
}
