// Sorts runs of RUN items in shared memory, by Batcher's bitonic network, and keeps the first of each. A short row is
// one run. For the top k of a long row, its runs play a tournament: a later launch sorts what this one has kept.
//
// An ascending and a descending run of half the size become one sorted run, if items that are size / 2 apart are put in
// order, then those size / 4 apart, and so on. A thread holds 8 items, and so does three such stages in its registers.
constexpr int RUN_BITS = $run_bits, RUN = 1 << RUN_BITS, TILE = $tile, EACH = 8, THREADS = TILE / EACH;

struct alignas(2 * sizeof(Key)) Item {
    Key key;
    Place place;  // It settles ties, which makes the sort stable.
    __device__ bool operator<(Item other) const { return key < other.key || (key == other.key && place < other.place); }
};

extern "C" __global__ void __launch_bounds__(THREADS)
bitonic_sort(const Unsorted from, const Sorted to, index_t runs_in_a_row, index_t kept) {
    __shared__ Item padded[TILE + TILE / EACH];
    auto item = [&](int at) -> Item& { return padded[at + at / EACH]; };  // So threads' items start in other banks.
    index_t first_run = blockIdx.x * index_t(TILE / RUN);
#pragma unroll
    for (int at = threadIdx.x; at < TILE; at += THREADS) {
        index_t run = first_run + at / RUN, row = runs_in_a_row > 1 ? unsigned(run) / unsigned(runs_in_a_row) : run;
        index_t column = (run - row * runs_in_a_row) * RUN + at % RUN;
        bool inside = row < from.rows && column < from.length;  // What fills up a run sorts last.
        item(at) = inside ? Item{from.key(row, column), from.place(row, column)} : Item{~Key(0), 0x7fffffff};
    }
#pragma unroll
    for (int size_bits = 1; size_bits <= RUN_BITS; size_bits++) {
#pragma unroll
        for (int top = size_bits - 1; top >= 0; top -= 3) {
            int low = max(top - 2, 0);  // The positions of a thread's items differ in three bits, from this one up.
            int first = (threadIdx.x >> low << (low + 3)) + threadIdx.x % (1 << low);
            __syncthreads();  // The stages before are complete.
            Item mine[EACH];
#pragma unroll
            for (int i = 0; i < EACH; i++) mine[i] = item(first + (i << low));
#pragma unroll
            for (int apart = 1 << (top - low); apart > 0; apart /= 2)
#pragma unroll
                for (int i = 0; i < EACH; i++) {
                    if (i & apart) continue;
                    bool descending = size_bits < RUN_BITS && (first + (i << low)) >> size_bits & 1;
                    Item a = mine[i], b = mine[i + apart];
                    if ((b < a) != descending) mine[i] = b, mine[i + apart] = a;
                }
#pragma unroll
            for (int i = 0; i < EACH; i++) item(first + (i << low)) = mine[i];
        }
    }
    __syncthreads();  // The last stages are complete.
#pragma unroll
    for (int at = threadIdx.x; at < TILE; at += THREADS) {
        index_t run = first_run + at / RUN;
        if (run < from.rows * runs_in_a_row && at % RUN < kept)
            to.put(run * kept + at % RUN, item(at).key, item(at).place);
    }
}
