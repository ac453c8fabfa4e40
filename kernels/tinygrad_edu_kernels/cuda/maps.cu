// Several elementwise ops over the same loops, as one kernel. An operand that they share is read once, and a result
// that a later op needs stays in registers. Adam's three updates then move seven arrays, where one by one they would
// move ten.
struct Job {
    index_t count;
    Loops<$dims> loops;
    $fields
};

extern "C" __global__ void __launch_bounds__(THREADS) maps(const IN_PLACE Jobs<Job> jobs) {
    const Job job = jobs.mine();
    Position position = (blockIdx.x * Position(THREADS) + threadIdx.x) * WIDTH;
    if (position >= Position(job.count)) return;
    auto& loops = job.loops;
    Offset at[ARRAYS] = {};
    loops.advance(position, at);
    $loads
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        $statements
    }
    $stores
}
