// Running totals. One thread walks each row.
typedef $type T;
typedef $wide Wide;

__device__ Wide combine(Wide v0, Wide v1) {
    $statements
    return result;
}

extern "C" __global__ void scan(index_t count, index_t length, Nest<2> rows, T* out, index_t out_stride,
                                const T* x, index_t x_stride) {
    FOR_EACH(row, count) {
        index_t at[2];
        rows.locate(row, at);
        Wide total = Wide($identity);
        for (index_t step = 0; step < length; step++) {
            total = combine(total, Wide(x[at[1] + step * x_stride]));
            out[at[0] + step * out_stride] = T(total);
        }
    }
}
