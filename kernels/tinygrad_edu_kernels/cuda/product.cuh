// What the upper rungs share: operands that may be any view, which tile a block computes, and how it is stored.
//
// B is taken transposed, so that both operands have rows (of C, or its columns) and a depth, k.
typedef $offset Offset;  // 32 bits if they are enough.
typedef $total Total;
constexpr int TILE_M = $tile_m, TILE_N = $tile_n, DEPTH = $depth;

// Where an index leads. In a matrix that is one stride. In a convolution, k counts through channels, and through the
// height and width of a window: it is a number of three digits, each with a stride. So windows are never copied out.
template <int DIGITS>
struct Axis {
    struct { index_t size, stride, magic, shift; } digits[DIGITS];  // The last digit comes first.

    __device__ Offset operator()(Offset index) const {
        Offset offset = 0;
#pragma unroll
        for (int at = 0; at < DIGITS - 1; at++) {
            auto [size, stride, magic, shift] = digits[at];
            // A GPU cannot divide integers in one step, so multiply by the inverse.
            Offset rest = sizeof index > 4 ? index / size : (__umulhi(index, magic) + unsigned(index)) >> int(shift);
            offset += (index - rest * Offset(size)) * Offset(stride), index = rest;
        }
        return offset + index * Offset(digits[DIGITS - 1].stride);
    }
};

// Its elements are neighbours in memory ALONG_K or else across it, and WIDTH of them can be moved as a vector.
template <typename Element, int BATCH_DIGITS, int ROW_DIGITS, int DEPTH_DIGITS, bool IS_ALONG_K, int VECTOR_WIDTH>
struct Operand {
    typedef Element T;
    static constexpr bool ALONG_K = IS_ALONG_K;
    static constexpr int WIDTH = VECTOR_WIDTH;
    index_t rows;
    Axis<BATCH_DIGITS> batch;
    Axis<ROW_DIGITS> row;
    Axis<DEPTH_DIGITS> depth;

    // A row beyond the edge repeats the last ones. That needs no branch, and its totals are never stored.
    __device__ Offset row_or_last(Offset index) const { return row(min(index, Offset(rows) - (ALONG_K ? 1 : WIDTH))); }
};
typedef Operand<$a> A;
typedef Operand<$b> B;
typedef Operand<$c> C;  // Its "depth" is its columns.

struct Product {
    // Few tiles would leave most of the GPU idle. Then k is cut into `parts`, each with a C of its own: split-K.
    index_t k, tiles, parts, k_of_part, size_of_c;
    A a;
    B b;
    C c;
    index_t strides[$arrays][2];  // Of what the epilogue reads.
    const A::T* a_data;
    const B::T* b_data;
    C::T* c_data;
    $fields
};

struct Work {
    const A::T* a;
    const B::T* b;
    C::T* c;
    Offset top, left, first_k, end_k;
};

__device__ Work work_on(const Product& job, unsigned tile) {
    unsigned across = (job.b.rows + TILE_N - 1) / TILE_N, down = (job.a.rows + TILE_M - 1) / TILE_M, parts = job.parts;
    Offset part = tile / across / down % parts, matrix = tile / across / down / parts, each = job.k_of_part;
    return {job.a_data + job.a.batch(matrix),
            job.b_data + job.b.batch(matrix),
            job.c_data + job.c.batch(matrix) + part * job.size_of_c,
            Offset(tile / across % down) * TILE_M,
            Offset(tile % across) * TILE_N,
            part * each,
            min((part + 1) * each, Offset(job.k))};
}

// Stores four neighbouring totals. First comes the epilogue: elementwise work, such as a bias and an activation, that
// te.compile has moved here, where the totals are still in registers.
__device__ void finish(const Product& job, const Work& work, Offset row, Offset column, Vector<Total, 4> totals) {
    constexpr int WIDTH = C::WIDTH;
    struct {
        const Product& job;
        __device__ Offset step(int array) const { return job.strides[array][1]; }
    } loops{job};
#pragma unroll
    for (int first = 0; first < 4; first += WIDTH, column += WIDTH) {
        if (row >= Offset(job.a.rows) || column >= Offset(job.b.rows)) continue;
        Offset at[$arrays];
        for (int array = 0; array < $arrays; array++)
            at[array] = row * Offset(job.strides[array][0]) + column * loops.step(array);
        $loads
        Vector<C::T, WIDTH> results;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            C::T v0(totals.at[first + i]);
            $statements
            results.at[i] = result;
        }
        store(work.c + (job.c.row(row) + job.c.depth(column)), results);
    }
}

