// out[index[j]] += values[j] for whole rows, which is an embedding's gradient.
//
// Atomic additions would round differently from run to run. So each row of `out` has blocks of its own, which look for
// the entries that name it. If there are very many, `order` has sorted them, and a binary search finds the right ones.
typedef $type T;
constexpr int WARPS = $warps, EACH = 4, COLUMNS = 32 * EACH;
constexpr bool SORTED = $is_sorted;

extern "C" __global__ void __launch_bounds__(32 * WARPS)
add_rows(index_t columns, index_t length, Nest<3> nest, T* out, index_t out_stride, const index_t* index,
         index_t index_stride, const T* values, index_t values_stride, const index_t* order) {
    __shared__ T partial[WARPS][COLUMNS];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    unsigned pieces = (columns + COLUMNS - 1) / COLUMNS;
    index_t row = blockIdx.x / pieces, left = blockIdx.x % pieces * index_t(COLUMNS), at[EACH][3];
    for (int i = 0; i < EACH; i++) nest.locate(min(left + 32 * i + lane, columns - 1), at[i]);

    auto entry = [&](index_t place) { return SORTED ? order[place] : place; };
    auto first_of = [&](index_t wanted) {
        index_t low = 0, high = length;
        while (low < high) {
            index_t middle = (low + high) / 2;
            if (index[entry(middle) * index_stride] < wanted) low = middle + 1;
            else high = middle;
        }
        return low;
    };
    index_t start = SORTED ? first_of(row) : 0, stop = SORTED ? first_of(row + 1) : length;

    T totals[EACH] = {};
    for (index_t first = start + 32 * warp; first < stop; first += 32 * WARPS) {
        bool is_ours = first + lane < stop && index[entry(first + lane) * index_stride] == row;
        for (unsigned found = __ballot_sync(0xffffffff, is_ours); found; found &= found - 1) {
            const T* its_values = values + entry(first + __ffs(found) - 1) * values_stride;
            for (int i = 0; i < EACH; i++) totals[i] += its_values[at[i][2]];
        }
    }
    for (int i = 0; i < EACH; i++) partial[warp][32 * i + lane] = totals[i];
    __syncthreads();  // Every warp has written before the first reads.
    if (warp > 0) return;
    for (int i = 0; i < EACH; i++) {
        for (int other = 1; other < WARPS; other++) totals[i] += partial[other][32 * i + lane];
        if (left + 32 * i + lane < columns) out[row * out_stride + at[i][0]] += totals[i];
    }
}
