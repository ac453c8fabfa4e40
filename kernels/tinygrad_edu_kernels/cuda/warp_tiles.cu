// Changed from register_tiles.cu: less waiting, in three ways.
//
// Vectors: one instruction moves four elements. Double buffering: the next tiles travel while these are multiplied,
// and land in a second buffer, so one barrier is enough. Warp tiles: a warp's 4 x 8 threads cover a compact part of C,
// so they share most of what they read from shared memory.
constexpr int TILE = $tile, THREADS = 256;
constexpr int DEPTH = 4 * THREADS / TILE;  // Each thread carries four elements of each tile.
constexpr int PATCHES = TILE / 64, EACH = 4 * PATCHES;  // A thread has PATCHES x PATCHES patches of 4 x 4 totals.
constexpr int PITCH = TILE + 4;  // The padding moves each row to other banks.

struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Four { T at[4]; };

__device__ bool is_aligned(const T* place) { return (unsigned long long)place % alignof(Four) == 0; }

// Takes a thread's four elements of each tile of X, which is A or B transposed, from global to shared memory.
// They lie ALONG_K, or else across it: whichever way they are neighbours in memory.
template <bool ALONG_K>
struct Carrier {
    int side = ALONG_K ? threadIdx.x / 2 % TILE : threadIdx.x * 4 % TILE;
    int depth = ALONG_K ? threadIdx.x % 2 * 4 + threadIdx.x / (2 * TILE) * 8 : threadIdx.x * 4 / TILE;
    const T* next;
    index_t stride, advance;
    int rows_left;
    bool as_vector;
    Four held;

    __device__ Carrier(Matrix X, index_t first_row) {
        next = &X(first_row + side, depth);
        stride = ALONG_K ? X.column_stride : X.row_stride, advance = DEPTH * X.column_stride;
        rows_left = min(X.rows - first_row, index_t(TILE)) - side;
        as_vector = stride == 1 && is_aligned(next);
    }
    __device__ void fetch(index_t k_left) {
        int depth_left = int(min(k_left, index_t(DEPTH))) - depth;
        int inside = ALONG_K ? (rows_left > 0 ? depth_left : 0) : (depth_left > 0 ? rows_left : 0);
        if (as_vector && inside >= 4) held = *(const Four*)next;
        else for (int i = 0; i < 4; i++) held.at[i] = i < inside ? next[i * stride] : T(0);
        next += advance;
    }
    __device__ void put(T (&tile)[DEPTH][PITCH]) const {
        if (ALONG_K) for (int i = 0; i < 4; i++) tile[depth + i][side] = held.at[i];
        else *(Four*)&tile[depth][side] = held;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, sizeof(T) > 4 ? 1 : 2)
warp_tiles(T* a, T* b, T* c, Sizes sizes) {
    __shared__ alignas(16) T a_tiles[2][DEPTH][PITCH], b_tiles[2][DEPTH][PITCH];
    auto [A, B, C, top, left] = work_of_block(TILE, a, b, c, sizes);
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int y = warp / 2 * (TILE / 4) + (lane / 16 * 2 + lane % 2) * 4;  // The corner of its first patch.
    int x = warp % 2 * (TILE / 2) + lane / 2 % 8 * 4;
    Carrier<$a_along_k> of_a(A, top);
    Carrier<$b_along_k> of_b(B.transposed(), left);

    T totals[EACH][EACH] = {};
    int now = 0;  // Which buffer is being multiplied.
    of_a.fetch(sizes.k), of_b.fetch(sizes.k);
    for (index_t k_left = sizes.k; k_left > 0; k_left -= DEPTH, now ^= 1) {
        of_a.put(a_tiles[now]), of_b.put(b_tiles[now]);
        __syncthreads();  // This buffer is complete, and all have finished reading the other.
        of_a.fetch(k_left - DEPTH), of_b.fetch(k_left - DEPTH);  // Nothing waits for these until the next turn.

#pragma unroll
        for (int step = 0; step < DEPTH; step++) {
            Four from_a[PATCHES], from_b[PATCHES];
            for (int i = 0; i < PATCHES; i++) from_a[i] = *(Four*)&a_tiles[now][step][y + i * 16];
            for (int j = 0; j < PATCHES; j++) from_b[j] = *(Four*)&b_tiles[now][step][x + j * 32];
            for (int i = 0; i < EACH; i++)
                for (int j = 0; j < EACH; j++) totals[i][j] += from_a[i / 4].at[i % 4] * from_b[j / 4].at[j % 4];
        }
    }
    bool as_vectors = C.columns % 4 == 0 && is_aligned(C.data);
#pragma unroll
    for (int i = 0; i < EACH; i++)
#pragma unroll
        for (int j = 0; j < EACH; j += 4) {
            index_t row = top + y + i / 4 * 16 + i % 4, column = left + x + j / 4 * 32;
            Four four;
#pragma unroll
            for (int n = 0; n < 4; n++) four.at[n] = totals[i][j + n];
            if (!as_vectors) {
                for (int n = 0; n < 4; n++) if (C.has(row, column + n)) C(row, column + n) = four.at[n];
            } else if (C.has(row, column)) ((Four*)C.data)[(row * C.columns + column) / 4] = four;
        }
}
