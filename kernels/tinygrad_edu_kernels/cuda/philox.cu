// Random bits: one thread for each counter.
extern "C" __global__ void philox(index_t count, uint4* out, const unsigned long long* key, index_t offset) {
    FOR_EACH(position, count) out[position] = random_words(key[0], key[1] + offset + position);
}
