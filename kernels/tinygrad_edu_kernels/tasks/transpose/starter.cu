// grid = ceil(columns / 32), ceil(rows / 32)
// block = 32, 8
extern "C" __global__ void transpose(const float* x, float* y, int rows, int columns) {
    // A block takes a tile of 32 x 32, so each of its threads moves four elements.
}
