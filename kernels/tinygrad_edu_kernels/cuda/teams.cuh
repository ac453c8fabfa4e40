// What reductions, scans and scatters share: a team of LANES threads works on each row, and combines its elements.
typedef $type T;
typedef $wide Wide;  // Of a total.
constexpr int LANES = $lanes, TEAMS = THREADS / LANES;
// Neighbouring threads should read neighbouring elements. ACROSS, those belong to different rows.
constexpr bool ACROSS = $across;
constexpr int NEXT_LANE = ACROSS ? TEAMS : 1;  // How many threads further on a team's next lane is.
constexpr unsigned WHOLE_WARP = 0xffffffff;

__device__ unsigned my_lane() { return threadIdx.x / NEXT_LANE % LANES; }
__device__ unsigned my_team() { return ACROSS ? threadIdx.x % TEAMS : threadIdx.x / LANES; }

template <typename Total>
__device__ Total combine(Total v0, Total v1) { return $combine; }

// What that thread of the warp holds. A shuffle moves one word.
template <typename Value>
__device__ Value from_thread(Value value, int thread) {
    unsigned words[(sizeof value + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
    for (unsigned& word : words) word = __shfl_sync(WHOLE_WARP, word, thread % 32);
    memcpy(&value, words, sizeof value);
    return value;
}

