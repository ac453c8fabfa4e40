// What the generated kernels share. Sizes and strides come with the launch, and only their number is compiled in.
typedef $offset Offset;  // 32 bits if they are enough, since a GPU's arithmetic on 64 is several times slower.
typedef unsigned $offset Position;
constexpr int THREADS = 256, ARRAYS = $arrays, WIDTH = $width;  // A thread takes WIDTH elements at a time.

// An array whose bit is not in MOVING has no strides here. The compiler then knows that it need not load it again.
template <int DIMS, unsigned MOVING = ~0u>
struct Loops {
    index_t shape[DIMS];
    struct { unsigned magic, shift; } inverse[DIMS];
    index_t strides[ARRAYS][DIMS];

    // A GPU cannot divide integers in one step, so multiply by the inverse.
    __device__ Position divide(Position position, int dim) const {
        if constexpr (sizeof position > 4) return position / shape[dim];
        else return (__umulhi(position, inverse[dim].magic) + position) >> inverse[dim].shift;
    }
    // Moves each array's offset on to the element that the loops reach at `position`.
    __device__ void advance(Position position, Offset (&at)[ARRAYS]) const {
#pragma unroll
        for (int dim = DIMS - 1; dim >= 0; dim--) {
            Position outer = dim ? divide(position, dim) : 0, index = position - outer * Position(shape[dim]);
            for (int array = 0; array < ARRAYS; array++)
                if (MOVING >> array & 1) at[array] += Offset(index) * Offset(strides[array][dim]);
            position = outer;
        }
    }
    __device__ Offset step(int array) const { return strides[array][DIMS - 1]; }
};

// One launch can do several jobs that need the same code, such as the updates of all of a model's parameters.
#if defined(JOBS) && CHIP >= 70
#define IN_PLACE __grid_constant__  // Or each thread may copy all the jobs to its stack, to pick one of them.
#else
#define IN_PLACE
#endif
#ifndef JOBS
#define JOBS 1
#endif
template <typename Job>
struct Jobs {
    Job each[JOBS];
    __device__ Job mine() const { return each[JOBS > 1 ? blockIdx.y : 0]; }
};

