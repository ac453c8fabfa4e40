// One thread for each vector of the output. The loops walk `out`, `index`, and `x` along all but the indexed dimension.
typedef $type T;
constexpr bool WHOLE_VECTORS = $whole_vectors;  // One index names aligned neighbours, as in a row of an embedding.

struct Job {
    index_t count, x_step;
    Loops<$dims> loops;
    T* out;
    const index_t* index;
    const T* x;
};

extern "C" __global__ void __launch_bounds__(THREADS) gather(const Job job) {
    Position position = (blockIdx.x * Position(THREADS) + threadIdx.x) * WIDTH;
    if (position >= Position(job.count)) return;
    Offset at[ARRAYS] = {};
    job.loops.advance(position, at);
    auto index = load<WIDTH, $index_lie>(job.index + at[1], job.loops.step(1));
    auto place = [&](int i) { return job.x + at[2] + i * job.loops.step(2) + index.at[i] * job.x_step; };
    Vector<T, WIDTH> values;
    if constexpr (WHOLE_VECTORS) values = load<WIDTH>(place(0));
    else for (int i = 0; i < WIDTH; i++) values.at[i] = *place(i);
    store<$lie>(job.out + at[0], values, job.loops.step(0));
}
