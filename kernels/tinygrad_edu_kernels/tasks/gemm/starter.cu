// grid = ceil(n / 16), ceil(m / 16)
// block = 16, 16
constexpr int TILE = 16;

extern "C" __global__ void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    // For each tile along k: fill the two tiles together, and add their product to this thread's accumulator.
    // At the end, store the accumulator in c.
}
