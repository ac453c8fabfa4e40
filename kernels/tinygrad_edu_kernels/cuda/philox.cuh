// Philox4x32-10, bit for bit as in philox.py: it turns one counter into four random words.
__device__ uint4 random_words(unsigned long long seed, unsigned long long counter) {
    unsigned a = counter, b = counter >> 32, c = 0, d = 0, key0 = seed, key1 = seed >> 32;
#pragma unroll
    for (int round = 0; round < 10; round++, key0 += 0x9E3779B9u, key1 += 0xBB67AE85u) {
        unsigned long long first = a * 0xD2511F53ull, second = c * 0xCD9E8D57ull;
        a = (second >> 32) ^ b ^ key0, b = second;
        c = (first >> 32) ^ d ^ key1, d = first;
    }
    return make_uint4(a, b, c, d);
}

