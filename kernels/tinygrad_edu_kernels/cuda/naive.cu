// One thread for each element of C: it walks along a row of A and down a column of B.
//
// The 32 threads of a warp differ first in threadIdx.x, which here picks the row. So at each step a warp reads from
// 16 rows of A, which lie far apart, and memory delivers a 32-byte sector for every 4 bytes that it wants.
constexpr int TILE = 16;

extern "C" __global__ void naive(T* a, T* b, T* c, Sizes sizes) {
    auto [A, B, C, top, left] = work_of_block(TILE, a, b, c, sizes);
    index_t row = top + threadIdx.x, column = left + threadIdx.y;
    if (!C.has(row, column)) return;

    T total = 0;
    for (index_t step = 0; step < sizes.k; step++)
        total += A(row, step) * B(step, column);
    C(row, column) = total;
}
