// An elementwise op: one thread for each element of the output.
extern "C" __global__ void map(index_t count, Nest<$arrays> nest, $type* out, $parameters) {
    FOR_EACH(position, count) {
        index_t at[$arrays];
        nest.locate(position, at);
        $statements
        out[at[0]] = result;
    }
}
