// grid = ceil(n / 256)
// block = 256
extern "C" __global__ void reduction(const float* x, float* total, int n) {
    // Sum this block's elements together, and let one thread add that to the total.
}
