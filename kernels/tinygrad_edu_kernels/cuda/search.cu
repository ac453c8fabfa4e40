// Where each value would be inserted into its sorted row: a binary search in each thread, one bit of the answer a step.
typedef $type T;
constexpr bool AFTER_EQUALS = $after_equals;

extern "C" __global__ void search(index_t count, index_t in_a_row, index_t length, index_t* out, const T* sorted,
                                  const T* values) {
    FOR_EACH(position, count) {
        const T *row = sorted + (count > in_a_row ? position / in_a_row * length : 0), value = values[position];
        index_t found = 0;
        for (index_t bit = 1ll << (63 - __clzll(length)); bit > 0; bit /= 2) {
            index_t tried = min(found + bit, length);
            bool too_far = AFTER_EQUALS ? row[tried - 1] > value : row[tried - 1] >= value;
            found = too_far ? found : tried;
        }
        out[position] = found;
    }
}
