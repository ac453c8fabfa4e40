// Wrong: every thread fetches its own row and column.
extern "C" __global__ void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
    int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    if (row >= m || column >= n) return;
    float total = 0;
    for (int step = 0; step < k; step++) total += a[row * k + step] * b[step * n + column];
    c[row * n + column] = total;
}
