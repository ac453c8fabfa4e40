// An operand's tile in shared memory, as the tensor-core rungs keep it, and a warp's share of the block's totals.
constexpr int WARP_M = $each_m, WARP_N = $each_n, THREADS = 32 * TILE_M / WARP_M * TILE_N / WARP_N;
constexpr int STEP = 32 / sizeof(A::T), STEPS = DEPTH / STEP;  // One `mma` takes a step of k.

// It lies as the operand does, so that 16 bytes can be copied at once. The padding moves each line to other banks.
template <typename X, int SIDE>
struct Tile {
    typedef typename X::T T;
    static constexpr int LINES = X::ALONG_K ? SIDE : DEPTH, LENGTH = X::ALONG_K ? DEPTH : SIDE;
    static constexpr int PITCH = LENGTH + (X::ALONG_K ? STEP / 2 : 8);
    alignas(16) T at[LINES][PITCH];

    // Calls `copy(to, from, inside)` on this thread's vectors, or on one part of them. Outside, there must be zeros.
    template <typename Copy>
    __device__ void fill(const X& x, const T* data, Offset first_row, Offset first_k, Offset end_k, Copy copy,
                         int part = 0, int parts = 1) {
        constexpr int AT_ONCE = THREADS * X::WIDTH, COUNT = SIDE * DEPTH / AT_ONCE;
#pragma unroll 16
        for (int i = part * COUNT / parts; i < (part + 1) * COUNT / parts; i++) {
            unsigned mine = threadIdx.x % THREADS * X::WIDTH;
            int line = mine / LENGTH + i * AT_ONCE / LENGTH, place = mine % LENGTH + i * AT_ONCE % LENGTH;
            Offset row = first_row + (X::ALONG_K ? line : place), k = first_k + (X::ALONG_K ? place : line);
            copy(&at[line][place], data + x.row_or_last(row) + x.depth(k), k < end_k);
        }
    }
    template <bool IS_B>
    __device__ Fragment read(int row, int step) const {
        return read_fragment<IS_B, X::ALONG_K, PITCH>(X::ALONG_K ? &at[row][step * STEP] : &at[step * STEP][row]);
    }
};

template <typename X>
struct ThroughRegisters {
    __device__ void operator()(typename X::T* to, const typename X::T* from, bool inside) const {
        store(to, inside ? load<X::WIDTH>(from) : Vector<typename X::T, X::WIDTH>{});
    }
};

struct Warp {
    struct Fragments { Fragment a[WARP_M / 16], b[WARP_N / 16]; };
    int top = threadIdx.x / 32 / (TILE_N / WARP_N) * WARP_M, left = threadIdx.x / 32 % (TILE_N / WARP_N) * WARP_N;
    Patch totals[WARP_M / 16][WARP_N / 8] = {};

    __device__ Fragments read(const Tile<A, TILE_M>& a_tile, const Tile<B, TILE_N>& b_tile, int step) const {
        Fragments from;
#pragma unroll
        for (int i = 0; i < WARP_M / 16; i++) from.a[i] = a_tile.read<false>(top + 16 * i, step);
#pragma unroll
        for (int j = 0; j < WARP_N / 16; j++) from.b[j] = b_tile.read<true>(left + 16 * j, step);
        return from;
    }
    __device__ void add_product(const Fragments& from) {
#pragma unroll
        for (int i = 0; i < WARP_M / 16; i++)
#pragma unroll
            for (int j = 0; j < WARP_N / 8; j++) multiply<A::T, B::T>(totals[i][j], from.a[i], from.b[j / 2], j % 2);
    }
    __device__ void store_totals(const Product& job, const Work& work) const {
#pragma unroll
        for (int i = 0; i < WARP_M / 16; i++)
#pragma unroll
            for (int j = 0; j < WARP_N / 8; j += 2)
                for_each_four(totals[i][j], totals[i][j + 1], [&](int row, int column, Vector<float, 4> four) {
                    finish(job, work, work.top + top + 16 * i + row, work.left + left + 8 * j + column, four);
                });
    }
};

