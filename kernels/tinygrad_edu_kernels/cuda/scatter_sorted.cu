// A scatter of long rows, whose indices have been sorted. Entries that name one place then form a run, and the sort has
// kept their order. A thread takes WIDTH entries, and combines each run that ends among them into its place.
//
// Its last run may go on in the next thread, so it passes that total on to another launch, as one entry of a row that
// is WIDTH times shorter. So no two threads of a launch write one place, and even one run of millions is shared among
// all.
typedef $value Value;
typedef $place Place;
constexpr bool IS_FIRST = $is_first, IS_LAST = $is_last;  // Of the launches.

struct Job {
    index_t count, length, entries, merged, out_step, values_step;  // An entry now stands for `merged` sorted ones.
    Loops<$dims> loops;  // Over the threads. They walk `out`, `values`, the sorted rows, and each thread's first entry.
    T* out;
    const Value* values;
    const Place *index, *order;
    Wide* passed_on;
};

extern "C" __global__ void __launch_bounds__(THREADS) scatter_sorted(const Job job) {
    Position thread = blockIdx.x * Position(THREADS) + threadIdx.x;
    if (thread >= Position(job.count)) return;
    Offset at[ARRAYS] = {};
    job.loops.advance(thread, at);
    Offset first = at[3], mine = min(Offset(job.entries) - first, Offset(WIDTH)), merged = IS_FIRST ? 1 : job.merged;

    // All loads come before the first store, so that they can be under way together.
    Offset places[WIDTH + 1];
    Wide values[WIDTH], olds[WIDTH];
#pragma unroll
    for (int i = 0; i <= WIDTH; i++)
        places[i] = job.index[at[2] + min(index_t(first + i + 1) * merged, job.length) - 1] * Offset(job.out_step);
    auto ends_run = [&](int i) {
        if (i + 1 < mine) return places[i] != places[i + 1];
        return IS_LAST && i + 1 == mine && (first + mine == Offset(job.entries) || places[i] != places[i + 1]);
    };
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        Offset entry = first + min(Offset(i), mine - 1);
        values[i] = Wide(job.values[at[1] + (IS_FIRST ? job.order[at[2] + entry] : entry) * Offset(job.values_step)]);
        if (ends_run(i)) olds[i] = Wide(job.out[at[0] + places[i]]);
    }
    Wide total = values[0];
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        if (i > 0 && i < mine) total = ends_run(i - 1) ? values[i] : combine(total, values[i]);
        if (ends_run(i)) job.out[at[0] + places[i]] = T(combine(olds[i], total));
    }
    if (!IS_LAST) job.passed_on[thread] = total;
}
