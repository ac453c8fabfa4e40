// Wrong: each thread has a run of its own, so a warp's addresses lie far apart.
// grid = ceil(n / 2048)
extern "C" __global__ void vector_add(const float* a, const float* b, float* c, int n) {
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * 8;
    for (int i = first; i < min(first + 8, n); i++) c[i] = a[i] + b[i];
}
