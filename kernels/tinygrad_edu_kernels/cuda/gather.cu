// One thread for each element of the output. The nest walks `index`, and `x` along all but the indexed dimension.
extern "C" __global__ void gather(index_t count, Nest<2> nest, $type* out, const index_t* index, const $type* x,
                                  index_t x_stride) {
    FOR_EACH(position, count) {
        index_t at[2];
        nest.locate(position, at);
        out[position] = x[at[1] + index[at[0]] * x_stride];
    }
}
