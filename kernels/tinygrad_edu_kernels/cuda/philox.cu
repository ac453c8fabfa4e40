// Philox4x32-10, bit for bit as in philox.py. Each thread turns one counter into four words.
extern "C" __global__ void philox(index_t count, uint4* out, const unsigned long long* key, index_t offset) {
    FOR_EACH(position, count) {
        unsigned long long seed = key[0], counter = key[1] + offset + position;
        unsigned a = counter, b = counter >> 32, c = 0, d = 0, key0 = seed, key1 = seed >> 32;
        for (int round = 0; round < 10; round++, key0 += 0x9E3779B9u, key1 += 0xBB67AE85u) {
            unsigned long long first = a * 0xD2511F53ull, second = c * 0xCD9E8D57ull;
            a = (second >> 32) ^ b ^ key0, b = second;
            c = (first >> 32) ^ d ^ key1, d = first;
        }
        out[position] = make_uint4(a, b, c, d);
    }
}
