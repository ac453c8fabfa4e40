// grid = ceil(width / 32), ceil(height / 8)
// block = 32, 8
constexpr int SIZE = 5, HALO = SIZE / 2;

extern "C" __global__ void convolution(const float* image, const float* weights, float* out, int height, int width) {
    // A block's 8 x 32 outputs need 12 x 36 pixels.
}
