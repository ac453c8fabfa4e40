// An elementwise op: one thread for each vector of the output.
typedef $type T;

struct Job {
    index_t count;
    Loops<$dims> loops;
    T* out;
    $fields
};

extern "C" __global__ void __launch_bounds__(THREADS) map(const IN_PLACE Jobs<Job> jobs) {
    const Job job = jobs.mine();
    Position position = (blockIdx.x * Position(THREADS) + threadIdx.x) * WIDTH;
    if (position >= Position(job.count)) return;
    auto& loops = job.loops;
    Offset at[ARRAYS] = {};
    loops.advance(position, at);
    $loads
    Vector<T, WIDTH> results;
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        $statements
        results.at[i] = result;
    }
    store<$lie>(job.out + at[0], results, loops.step(0));
}
