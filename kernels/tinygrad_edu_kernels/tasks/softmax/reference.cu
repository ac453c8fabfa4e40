extern "C" __global__ void softmax(const float* x, float* y, int rows, int columns) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) return;
    x += row * columns, y += row * columns;
    float largest = -INFINITY;
    for (int i = threadIdx.x; i < columns; i += 32) largest = fmaxf(largest, x[i]);
    for (int apart = 16; apart > 0; apart /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, apart));
    float total = 0;
    for (int i = threadIdx.x; i < columns; i += 32) total += expf(x[i] - largest);
    for (int apart = 16; apart > 0; apart /= 2) total += __shfl_xor_sync(~0u, total, apart);
    for (int i = threadIdx.x; i < columns; i += 32) y[i] = expf(x[i] - largest) / total;
}
