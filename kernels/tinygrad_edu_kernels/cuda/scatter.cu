// Only entries of one row can name the same place, so one thread walks each row. Atomic additions would keep more
// threads busy, but their order, and so the rounding, would change from run to run.
typedef $type T;

__device__ T combine(T v0, T v1) {
    $statements
    return result;
}

extern "C" __global__ void scatter(index_t count, index_t length, Nest<3> rows, T* out, index_t out_stride,
                                   const index_t* index, index_t index_stride, const T* values,
                                   index_t values_stride) {
    FOR_EACH(row, count) {
        index_t at[3];
        rows.locate(row, at);
        for (index_t step = 0; step < length; step++) {
            T* place = out + at[0] + index[at[1] + step * index_stride] * out_stride;
            *place = combine(*place, values[at[2] + step * values_stride]);
        }
    }
}
