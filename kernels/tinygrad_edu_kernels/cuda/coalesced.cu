// Changed from naive.cu: threadIdx.x picks the column, and not the row.
//
// Neighbouring threads now read neighbouring elements of B, and share their element of A. A warp's 32 addresses fall
// into a few sectors, and memory serves them together: the accesses are coalesced.
constexpr int TILE = 16;

extern "C" __global__ void coalesced(T* a, T* b, T* c, Sizes sizes) {
    auto [A, B, C, top, left] = work_of_block(TILE, a, b, c, sizes);
    index_t row = top + threadIdx.y, column = left + threadIdx.x;
    if (!C.has(row, column)) return;

    T total = 0;
    for (index_t step = 0; step < sizes.k; step++)
        total += A(row, step) * B(step, column);
    C(row, column) = total;
}
