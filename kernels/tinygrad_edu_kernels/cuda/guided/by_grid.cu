// A matmul with one thread for each element of C. Your Python function says how many blocks are launched.
extern "C" __global__ void by_grid(const float* a, const float* b, float* c, int m, int n, int k) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m || column >= n) return;

    float total = 0;
    for (int step = 0; step < k; step++)
        total += a[row * k + step] * b[step * n + column];
    c[row * n + column] = total;
}
