// What attention's two kernels share. They work on one tile of queries and one of keys at a time, so the scores never
// reach global memory. Each warp has 16 of the tile's queries, and its scores lie in registers as `mma` leaves them.
typedef $type T;
constexpr int TILE = $tile, THREADS = 2 * TILE, HEAD = $head;  // A head's width, rounded up to a multiple of 16.
constexpr int WIDTH = $width, PADDING = 16 / sizeof(T);
constexpr bool CAUSAL = $causal, MASKED = $masked, DROPS = $drops, TENSOR_CORES = $tensor_cores;

typedef T Rows[TILE][HEAD + PADDING];
typedef T Square[TILE][TILE + PADDING];

struct View {
    const T* data;
    index_t outer, head, row, column;  // Strides.
};

struct Attention {
    index_t outer, heads, key_heads, queries, keys, width;
    double scale, dropout;
    index_t first_counter;
    const unsigned long long* random_key;
    View query, key, value, mask;
};

// The block's own matrix of the batch.
struct Head {
    const Attention& job;
    index_t number;

    __device__ unsigned sharing() const { return unsigned(job.heads) / unsigned(job.key_heads); }
    __device__ const T* start_of(const View& x, unsigned sharing = 1) const {
        unsigned mine = number, heads = job.heads;
        return x.data + mine / heads * x.outer + mine % heads / sharing * x.head;
    }
    __device__ void fill(Rows& tile, const T* start, const View& x, int first_row, int rows) const {
#pragma unroll 8
        for (int first = 0; first < TILE * HEAD; first += THREADS * WIDTH) {
            unsigned n = first + threadIdx.x * WIDTH, row = n / HEAD, column = n % HEAD;
            bool inside = first_row + row < rows && column < unsigned(job.width);
            const T* from = start + (first_row + row) * x.row + column * x.column;
            store(&tile[row][column], inside ? load<WIDTH>(from) : Vector<T, WIDTH>{});
        }
    }
    // From the product of a query and a key. For one that may not be seen it is minus infinity.
    __device__ float score(float product, int query, int key) const {
        if (key >= int(job.keys) || (CAUSAL && key > query)) return -INFINITE;
        float scaled = product * float(job.scale);
        if (!MASKED || query >= int(job.queries)) return scaled;
        return scaled + start_of(job.mask)[query * job.mask.row + key * job.mask.column];
    }
    // What dropout multiplies this weight and the next by. The bits are those that te.rand would give the whole matrix.
    __device__ Vector<float, 2> kept(int query, int key) const {
        if (!DROPS) return {1, 1};
        unsigned long long place = (number * job.queries + query) * job.keys + key, seed = job.random_key[0];
        unsigned long long counter = job.random_key[1] + job.first_counter + place / 4;
        uint4 words = random_words(seed, counter);
        unsigned at = place % 4, pair[2] = {at == 0 ? words.x : at == 1 ? words.y : at == 2 ? words.z : words.w};
        if ($odd_keys && at == 3) pair[1] = random_words(seed, counter + 1).x;
        else pair[1] = at == 0 ? words.y : at == 1 ? words.z : words.w;
        Vector<float, 2> factors;
        float dropout = job.dropout, boost = 1 / (1 - dropout);
        for (int j = 0; j < 2; j++) factors.at[j] = (pair[j] & 0xffffff) * 0x1p-24f >= dropout ? boost : 0;
        return factors;
    }
    // Results lie with the heads side by side, as the next layer wants them: (outer, rows, heads, width).
    __device__ void put(T* out, int first_row, int rows, const Patch (&totals)[HEAD / 8], unsigned sharing = 1) const {
        unsigned heads = unsigned(job.heads) / sharing, head = unsigned(number) / sharing % heads;
        index_t outer = unsigned(number) / unsigned(job.heads);
#pragma unroll
        for (int j = 0; j < HEAD / 8; j += 2)
            for_each_four(totals[j], totals[j + 1], [&](int row, int column, Vector<float, 4> four) {
                row += first_row + threadIdx.x / 32 * 16, column += 8 * j;
                if (row >= rows) return;
                T* to = out + ((outer * rows + row) * heads + head) * job.width + column;
                Vector<T, 4> rounded = {T(four.at[0]), T(four.at[1]), T(four.at[2]), T(four.at[3])};
                if (WIDTH > 1 && column < job.width) store(to, rounded);
                else for (int i = 0; i < 4; i++) if (column + i < job.width) to[i] = rounded.at[i];
            });
    }
};

// totals += a @ b.T, for this warp's 16 rows of a. An operand that does not lie ALONG_K is read transposed.
template <bool A_ALONG_K, bool B_ALONG_K, int PATCHES, int A_PITCH, int B_PITCH>
__device__ void add_product(Patch (&totals)[PATCHES], const T (&a)[TILE][A_PITCH], const T (&b)[TILE][B_PITCH]) {
    constexpr int DEPTH = B_ALONG_K ? HEAD : TILE;
    int top = threadIdx.x / 32 * 16, lane = threadIdx.x % 32;
    if constexpr (TENSOR_CORES) {
#pragma unroll
        for (int k = 0; k < DEPTH; k += 16) {
            Fragment from_a = read_fragment<false, A_ALONG_K, A_PITCH>(A_ALONG_K ? &a[top][k] : &a[k][top]);
#pragma unroll
            for (int j = 0; j < PATCHES; j += 2) {
                Fragment from_b = read_fragment<true, B_ALONG_K, B_PITCH>(B_ALONG_K ? &b[8 * j][k] : &b[k][8 * j]);
                multiply<T>(totals[j], from_a, from_b, 0), multiply<T>(totals[j + 1], from_a, from_b, 1);
            }
        }
    } else {  // Each thread computes the totals that a tensor core would have left it.
#pragma unroll 2
        for (int k = 0; k < DEPTH; k += 4) {
            Vector<T, 4> from_a[2];
            for (int i = 0, row = top + lane / 4; i < 2; i++, row += 8)
                from_a[i] = load<4, A_ALONG_K ? PACKED : APART>(A_ALONG_K ? &a[row][k] : &a[k][row], A_PITCH);
#pragma unroll
            for (int j = 0; j < 2 * PATCHES; j++) {
                int row = j / 2 * 8 + lane % 4 * 2 + j % 2;
                auto from_b = load<4, B_ALONG_K ? PACKED : APART>(B_ALONG_K ? &b[row][k] : &b[k][row], B_PITCH);
                for (int step = 0; step < 4; step++)
                    for (int i = 0; i < 2; i++) totals[j / 2][2 * i + j % 2] += from_a[i].at[step] * from_b.at[step];
            }
        }
    }
}

