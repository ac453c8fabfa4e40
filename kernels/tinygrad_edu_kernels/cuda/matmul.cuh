// What the rungs of the matmul ladder share: matrices with any strides, and which tile of C a block computes.
typedef $type T;

// A view, as in the engine: A(row, column) is an element, wherever the strides put it.
struct Matrix {
    T* data;
    index_t rows, columns, row_stride, column_stride;

    __device__ T& operator()(index_t row, index_t column) const {
        return data[row * row_stride + column * column_stride];
    }
    __device__ bool has(index_t row, index_t column) const { return row < rows && column < columns; }
    __device__ Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

// A is m x k and B is k x n, and there may be a batch of each. C is packed.
struct Sizes {
    index_t m, n, k, a_strides[2], b_strides[2];
    Nest<2> batch;
};

struct Work {
    Matrix A, B, C;
    index_t top, left;  // The corner of this block's tile of C.
};

// The grid is one long line of tiles, because only its first axis may be longer than 65,535.
__device__ Work work_of_block(int tile, T* a, T* b, T* c, const Sizes& sizes) {
    index_t m = sizes.m, n = sizes.n, k = sizes.k, start[2];
    unsigned across = (n + tile - 1) / tile, down = (m + tile - 1) / tile;
    index_t matrix = blockIdx.x / across / down;
    index_t tile_row = blockIdx.x / across % down, tile_column = blockIdx.x % across;
    sizes.batch.locate(matrix, start);
    return {{a + start[0], m, k, sizes.a_strides[0], sizes.a_strides[1]},
            {b + start[1], k, n, sizes.b_strides[0], sizes.b_strides[1]},
            {c + matrix * m * n, m, n, n, 1},
            tile_row * tile,
            tile_column * tile};
}

