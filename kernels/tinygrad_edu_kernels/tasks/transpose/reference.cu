extern "C" __global__ void transpose(const float* x, float* y, int rows, int columns) {
    __shared__ float tile[32][33];  // With 33, the elements of a column lie in 32 different banks.
    int top = blockIdx.y * 32, left = blockIdx.x * 32, lane = threadIdx.x;
    for (int i = threadIdx.y; i < 32; i += blockDim.y)
        if (top + i < rows && left + lane < columns) tile[i][lane] = x[(top + i) * columns + left + lane];
    __syncthreads();  // The tile is complete before its columns are read.
    for (int i = threadIdx.y; i < 32; i += blockDim.y)
        if (left + i < columns && top + lane < rows) y[(left + i) * rows + top + lane] = tile[lane][i];
}
