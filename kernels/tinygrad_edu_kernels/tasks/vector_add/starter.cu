// grid = ceil(n / 256)
// block = 256
extern "C" __global__ void vector_add(const float* a, const float* b, float* c, int n) {
    // Work out which element is this thread's, from blockIdx, blockDim and threadIdx.
}
