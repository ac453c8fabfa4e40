// Moves a tile's items to where their digits belong. It first sorts them by digit in shared memory, so that
// neighbouring threads then store to neighbouring places. `ends` are the running totals of radix_count's counts.
constexpr int WARPS = THREADS / 32;
constexpr unsigned WHOLE_WARP = 0xffffffff;

// A bit for each thread of the warp that has the same digit.
__device__ unsigned threads_with(int digit) {
    unsigned peers = WHOLE_WARP;
#pragma unroll
    for (int bit = 1; bit < DIGITS; bit *= 2) {
        unsigned have_it = __ballot_sync(WHOLE_WARP, digit & bit);
        peers &= digit & bit ? have_it : ~have_it;
    }
    return peers;
}

extern "C" __global__ void __launch_bounds__(THREADS)
radix_move(const Unsorted from, const Sorted to, const Place* ends, index_t shift) {
    __shared__ unsigned short starts[WARPS][DIGITS];  // First counts, and then where in the tile each warp's items go.
    __shared__ int of_warps[WARPS];
    __shared__ Key sorted_keys[TILE];
    __shared__ Place sorted_places[TILE], moved_by[DIGITS];
    Tile tile(from, shift);
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    auto mine = [&](int i) { return (warp * EACH + i) * 32 + lane; };  // A warp takes one stretch, 32 at a time.

    Key keys[EACH];
    int ranks[EACH];  // Among the warp's items with the same digit.
#pragma unroll
    for (int i = 0; i < EACH; i++)  // What fills up the last tile sorts last.
        keys[i] = mine(i) < tile.size ? from.key(tile.row, tile.first + mine(i)) : ~Key(0);
    for (int digit = lane; digit < DIGITS; digit += 32) starts[warp][digit] = 0;
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        unsigned digit = tile.digit_of(keys[i]), peers = threads_with(digit), earlier = peers & ((1u << lane) - 1);
        __syncwarp();  // The warp's counts are up to date.
        ranks[i] = starts[warp][digit] + __popc(earlier);
        __syncwarp();  // All have read them before the first of each digit's threads adds to one.
        if (!earlier) starts[warp][digit] = ranks[i] + __popc(peers);
    }
    __syncthreads();  // Every warp's counts are complete. From here to the next two barriers, a thread has a digit.

    int digit = threadIdx.x, count = 0;
    for (int other = 0; other < WARPS; other++) count += starts[other][digit];
    int running = count;
    for (int distance = 1; distance < 32; distance *= 2)
        if (int earlier = __shfl_up_sync(WHOLE_WARP, running, distance); lane >= distance) running += earlier;
    if (lane == 31) of_warps[warp] = running;
    __syncthreads();  // Each warp has written how many items its 32 digits have.
    int start = running - count;
    for (int other = 0; other < warp; other++) start += of_warps[other];
    moved_by[digit] = (digit || tile.number ? ends[tile.count_at(digit) - 1] : 0) - start;
    for (int other = 0; other < WARPS; other++) {
        int theirs = starts[other][digit];
        starts[other][digit] = start, start += theirs;
    }
    __syncthreads();  // The counts have become starts.

#pragma unroll
    for (int i = 0; i < EACH; i++) {
        int at = starts[warp][tile.digit_of(keys[i])] + ranks[i];
        sorted_keys[at] = keys[i], sorted_places[at] = from.place(tile.row, tile.first + min(mine(i), tile.size - 1));
    }
    __syncthreads();  // The tile is sorted before any thread reads it in order.
#pragma unroll 4
    for (int at = threadIdx.x; at < tile.size; at += THREADS) {
        Key key = sorted_keys[at];
        to.put(tile.row * from.length + moved_by[tile.digit_of(key)] + at, key, sorted_places[at]);
    }
}
