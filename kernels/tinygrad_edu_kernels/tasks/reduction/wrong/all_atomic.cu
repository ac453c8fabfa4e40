// Wrong: all threads queue at one address.
extern "C" __global__ void reduction(const float* x, float* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(total, x[i]);
}
