// out[index[j]] = combine(what is there, values[j]), for rows that are short or many. A team takes LANES entries of its
// row at a time. Only entries of one row can name the same place, and of those that do, the first lane combines them
// all in their order. Atomic additions would be simpler, but their order, and so the rounding, would change every run.
struct Job {
    index_t count, length, out_step, index_step, values_step;
    Loops<$dims> rows;
    T* out;
    const index_t* index;
    const T* values;
};

// A bit for each thread of the warp that has the same place.
__device__ unsigned threads_with(unsigned long long place) {
#if CHIP >= 70
    return __match_any_sync(WHOLE_WARP, place);
#else
    unsigned found = 0;
    for (int thread = 0; thread < 32; thread++) found |= (from_thread(place, thread) == place) << thread;
    return found;
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS) scatter(const Job job) {
    Position row = blockIdx.x * Position(TEAMS) + my_team();
    bool has_row = row < Position(job.count);  // A thread that has none still has to take part in the shuffles.
    Offset at[ARRAYS] = {};
    job.rows.advance(has_row ? row : 0, at);
    for (index_t start = 0; start < job.length; start += LANES) {
        index_t entry = start + my_lane();
        bool inside = has_row && entry < job.length;
        T* place = inside ? job.out + at[0] + job.index[at[1] + entry * job.index_step] * job.out_step : nullptr;
        Wide value = inside ? Wide(job.values[at[2] + entry * job.values_step]) : Wide();
        unsigned me = 1u << threadIdx.x % 32, peers = LANES > 1 ? threads_with((unsigned long long)place) : me;
        bool leads = inside && !(peers & (me - 1));
        Wide total = leads ? combine(Wide(*place), value) : value;
        if constexpr (LANES > 1) {
            for (unsigned later = leads ? peers - me : 0; __any_sync(WHOLE_WARP, later); later &= later - 1) {
                Wide theirs = from_thread(value, later ? __ffs(later) - 1 : 0);
                if (later) total = combine(total, theirs);
            }
        }
        if (leads) *place = T(total);
        if (LANES > 1) __syncwarp();  // This turn's stores come before the next turn's loads, by any lane.
    }
}
