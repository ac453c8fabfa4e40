// One pass of a merge sort: joins sorted runs of `width` in pairs. An element's new place is its place in its own
// run, plus the number of elements of the other run that go before it, which a binary search counts.
typedef $type T;

__device__ bool less(T a, T b) { return a < b || (b != b && a == a); }  // NaN goes last.

extern "C" __global__ void merge(index_t count, index_t length, index_t width, index_t* out, const index_t* order,
                                 const T* x) {
    FOR_EACH(position, count) {
        index_t column = position % length, row = position - column;
        index_t pair = column - column % (2 * width);
        bool in_left = column < pair + width;
        index_t other = in_left ? min(pair + width, length) : pair;
        index_t low = other, high = min(other + width, length);
        index_t mine = width == 1 ? column : order[position];
        while (low < high) {
            index_t middle = (low + high) / 2;
            T theirs = x[row + (width == 1 ? middle : order[row + middle])];
            // Among equals the left run goes first, which keeps the sort stable.
            if (in_left ? less(theirs, x[row + mine]) : !less(x[row + mine], theirs)) low = middle + 1;
            else high = middle;
        }
        out[row + pair + column % width + (low - other)] = mine;
    }
}
