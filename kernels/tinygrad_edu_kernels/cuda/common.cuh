// What every kernel shares. It includes no header, so that NVRTC compiles it with no CUDA toolkit.

typedef long long index_t;  // 64 bits, since a tensor may have more than 2^31 elements.

// A nest of loops over several arrays at once.
template <int ARRAYS>
struct Nest {
    index_t ndim, shape[8], strides[ARRAYS][8];

    // The offset in each array of the element that the nest reaches at `position`.
    __device__ void locate(index_t position, index_t (&offsets)[ARRAYS]) const {
        for (int array = 0; array < ARRAYS; array++) offsets[array] = 0;
        for (int dim = ndim - 1; dim > 0; dim--) {
            index_t outer = position / shape[dim], index = position - outer * shape[dim];
            for (int array = 0; array < ARRAYS; array++) offsets[array] += index * strides[array][dim];
            position = outer;
        }
        for (int array = 0; array < ARRAYS; array++) offsets[array] += position * strides[array][0];
    }
};

// Shares positions 0 to count among all threads of the grid, with neighbouring threads on neighbouring positions.
#define FOR_EACH(position, count)                                                            \
    for (index_t position = blockIdx.x * (index_t)blockDim.x + threadIdx.x; position < count; \
         position += gridDim.x * (index_t)blockDim.x)

#define INFINITE __int_as_float(0x7f800000)
#define NOT_A_NUMBER __int_as_float(0x7fc00000)

template <typename T>
__device__ T whole_power(T base, T exponent) {
    T result = 1;
    for (; exponent > 0; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

template <typename T>
struct Complex {
    T re, im;
    Complex() = default;
    __device__ Complex(T re, T im = 0) : re(re), im(im) {}
    template <typename U>
    __device__ Complex(Complex<U> z) : re(z.re), im(z.im) {}
    __device__ Complex operator-() const { return Complex(-re, -im); }
    __device__ Complex operator+(Complex z) const { return Complex(re + z.re, im + z.im); }
    __device__ Complex operator-(Complex z) const { return Complex(re - z.re, im - z.im); }
    __device__ Complex operator*(Complex z) const { return Complex(re * z.re - im * z.im, re * z.im + im * z.re); }
    __device__ Complex operator/(Complex z) const {
        T size = hypot(z.re, z.im);  // Dividing by it twice, since its square could overflow.
        if (size == 0) return Complex(re / size, im / size);
        Complex turned = *this * Complex(z.re / size, -z.im / size);
        return Complex(turned.re / size, turned.im / size);
    }
    __device__ bool operator==(Complex z) const { return re == z.re && im == z.im; }
    __device__ bool operator!=(Complex z) const { return !(*this == z); }
};

