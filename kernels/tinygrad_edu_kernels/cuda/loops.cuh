// What the generated kernels share. Sizes and strides come with the launch, and only their number is compiled in.
typedef $offset Offset;  // 32 bits if they are enough, since a GPU divides 64 bits several times more slowly.
typedef unsigned $offset Position;
constexpr int THREADS = 256, ARRAYS = $arrays, WIDTH = $width;  // A thread takes WIDTH elements at a time.

template <int DIMS>
struct Loops {
    index_t shape[DIMS], strides[ARRAYS][DIMS];

    // Moves each array's offset on to the element that the loops reach at `position`.
    __device__ void advance(Position position, Offset (&at)[ARRAYS]) const {
#pragma unroll
        for (int dim = DIMS - 1; dim >= 0; dim--) {
            Position outer = dim ? position / Position(shape[dim]) : 0, index = position - outer * Position(shape[dim]);
            for (int array = 0; array < ARRAYS; array++) at[array] += Offset(index) * Offset(strides[array][dim]);
            position = outer;
        }
    }
    __device__ Offset step(int array) const { return strides[array][DIMS - 1]; }
};

// One launch can do several jobs that need the same code, such as the updates of all of a model's parameters.
#ifndef JOBS
#define JOBS 1
#endif
template <typename Job>
struct Jobs {
    Job each[JOBS];
    __device__ Job mine() const { return each[JOBS > 1 ? blockIdx.y : 0]; }
};

