// grid = ceil(rows / 4)
// block = 32, 4
extern "C" __global__ void softmax(const float* x, float* y, int rows, int columns) {
    // One warp takes a row. __shfl_xor_sync(~0u, value, apart) gives the value of the thread threadIdx.x ^ apart.
}
