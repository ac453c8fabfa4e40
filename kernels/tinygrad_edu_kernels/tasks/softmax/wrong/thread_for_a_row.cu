// Wrong: neighbouring threads read from different rows.
// grid = ceil(rows / 128)
// block = 128
extern "C" __global__ void softmax(const float* x, float* y, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float largest = -INFINITY, total = 0;
    for (int i = row * columns; i < (row + 1) * columns; i++) largest = fmaxf(largest, x[i]);
    for (int i = row * columns; i < (row + 1) * columns; i++) total += expf(x[i] - largest);
    for (int i = row * columns; i < (row + 1) * columns; i++) y[i] = expf(x[i] - largest) / total;
}
