// Wrong: the reads are coalesced, but each write goes to another row.
extern "C" __global__ void transpose(const float* x, float* y, int rows, int columns) {
    int column = blockIdx.x * 32 + threadIdx.x;
    for (int row = blockIdx.y * 32 + threadIdx.y; row < min(blockIdx.y * 32 + 32, rows); row += blockDim.y)
        if (column < columns) y[column * rows + row] = x[row * columns + column];
}
