// What elements are, and how several move at once.
#ifndef CHIP
#define CHIP (__CUDA_ARCH__ / 10)  // 75 on a T4, 80 on an A100, 90 on an H100.
#endif

// A float of 16 or 8 bits. It has no arithmetic of its own: it turns into a float, and back.
template <int EXPONENT, int MANTISSA, typename Bits>
struct Narrow {
    static constexpr int WIDTH = EXPONENT + MANTISSA, BIAS = (1 << (EXPONENT - 1)) - 1, DROPPED = 23 - MANTISSA;
    static constexpr unsigned TOO_LARGE = EXPONENT == 4 ? 126 : (2 * BIAS + 1) << MANTISSA;  // E4M3 has no infinity.
    Bits bits;

    Narrow() = default;
    __device__ explicit Narrow(float x) {
        if constexpr (MANTISSA == 10) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
        else if constexpr (MANTISSA == 7 && CHIP >= 80) asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
        else {  // To the nearest, and from halfway to the one whose last bit is 0.
            unsigned size = __float_as_uint(x) & 0x7fffffff, half = (1 << (DROPPED - 1)) - 1 + (size >> DROPPED & 1);
            unsigned rounded = (size - ((127 - BIAS) << 23) + half) >> DROPPED;
            float large = __uint_as_float((128 - BIAS + DROPPED) << 23);  // It pushes out what a subnormal cannot hold.
            if (size < (128 - BIAS) << 23) rounded = __float_as_uint(fabsf(x) + large) - __float_as_uint(large);
            bits = (x != x ? (1 << WIDTH) - 1 : min(rounded, TOO_LARGE)) | __float_as_uint(x) >> 31 << WIDTH;
        }
    }
    __device__ operator float() const {
        if constexpr (EXPONENT == 8) return __uint_as_float(unsigned(bits) << 16);
        else if constexpr (EXPONENT == 5) {  // E5M2 is the upper half of a float16.
            float x;
            asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((unsigned short)(bits << (10 - MANTISSA))));
            return x;
        } else {
            if ((bits & 127) == 127) return NOT_A_NUMBER;
            return __uint_as_float(unsigned(bits & 128) << 24 | (bits & 127) << DROPPED) * 0x1p120f;
        }
    }
};
typedef Narrow<5, 10, unsigned short> float16;
typedef Narrow<8, 7, unsigned short> bfloat16;
typedef Narrow<4, 3, unsigned char> float8_e4m3fn;
typedef Narrow<5, 2, unsigned char> float8_e5m2;

template <typename T, typename U> constexpr bool is_same = false;
template <typename T> constexpr bool is_same<T, T> = true;

// One instruction moves up to 16 bytes, if their address is a multiple of their number.
template <typename T, int WIDTH>
struct alignas(sizeof(T) * WIDTH < 16 ? sizeof(T) * WIDTH : 16) Vector { T at[WIDTH]; };

// Left to itself, the compiler may still move small elements singly. So they travel as these.
template <int BYTES> struct Raw { typedef uint4 Type; };
template <> struct Raw<8> { typedef uint2 Type; };
template <> struct Raw<4> { typedef unsigned Type; };
template <> struct Raw<2> { typedef unsigned short Type; };
template <> struct Raw<1> { typedef unsigned char Type; };

// How the elements of a vector lie in memory.
enum Lie { PACKED, SAME, APART };

template <int WIDTH, Lie LIE = PACKED, typename T>
__device__ Vector<T, WIDTH> load(const T* first, index_t step = 1) {
    typedef typename Raw<sizeof(T) * WIDTH>::Type Piece;
    Vector<T, WIDTH> values;
    if constexpr (LIE == PACKED && WIDTH > 1) {
        Vector<Piece, sizeof values / sizeof(Piece)> pieces = *(const decltype(pieces)*)first;
        memcpy(&values, &pieces, sizeof values);
    } else for (int i = 0; i < WIDTH; i++) values.at[i] = first[LIE == APART ? i * step : 0];
    return values;
}

template <Lie LIE = PACKED, typename T, int WIDTH>
__device__ void store(T* first, Vector<T, WIDTH> values, index_t step = 1) {
    typedef typename Raw<sizeof(T) * WIDTH>::Type Piece;
    if constexpr (LIE == PACKED && WIDTH > 1) {
        Vector<Piece, sizeof values / sizeof(Piece)> pieces;
        memcpy(&pieces, &values, sizeof values);
        *(decltype(pieces)*)first = pieces;
    } else for (int i = 0; i < WIDTH; i++) first[i * step] = values.at[i];
}
