// Softmax along each row of a packed matrix. One warp takes a row, and its threads trade values by shuffles, which
// need neither shared memory nor a barrier. The largest value is subtracted first, so that exp cannot overflow.
typedef $type T;
constexpr unsigned WHOLE_WARP = 0xffffffff;

extern "C" __global__ void softmax(const T* x, T* y, index_t rows, index_t columns) {
    index_t row = (blockIdx.x * (index_t)blockDim.x + threadIdx.x) / 32;
    int lane = threadIdx.x % 32;
    if (row >= rows) return;  // A warp leaves as a whole, so no shuffle misses a thread.
    x += row * columns, y += row * columns;

    T largest = -INFINITE;
    for (index_t column = lane; column < columns; column += 32) largest = max(largest, x[column]);
    for (int apart = 16; apart > 0; apart /= 2) largest = max(largest, __shfl_xor_sync(WHOLE_WARP, largest, apart));

    T total = 0;
    for (index_t column = lane; column < columns; column += 32) total += exp(x[column] - largest);
    for (int apart = 16; apart > 0; apart /= 2) total += __shfl_xor_sync(WHOLE_WARP, total, apart);

    for (index_t column = lane; column < columns; column += 32) y[column] = exp(x[column] - largest) / total;
}
