// A matmul that asks your Python function which element of C each thread computes.
// The function has been called for every thread beforehand, and `answers` holds what it returned.
extern "C" __global__ void by_element(const float* a, const float* b, float* c, int m, int n, int k,
                                      const int2* answers) {
    int block = blockIdx.y * gridDim.x + blockIdx.x, thread = threadIdx.y * 16 + threadIdx.x;
    auto [row, column] = answers[block * 256 + thread];
    if (row >= m || column >= n) return;

    float total = 0;
    for (int step = 0; step < k; step++)
        total += a[row * k + step] * b[step * n + column];
    c[row * n + column] = total;
}
