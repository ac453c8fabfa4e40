"""Random bits. Words: the address of the output, that of the seed and the first counter, and what to add to that."""

SOURCE = """
from tinygrad_edu_kernels.philox import philox as python_philox
philox = njit(python_philox)

@cfunc(KERNEL_SIGNATURE, **kernel_options)
def kernel(args, start, stop):
    out, key = pointer(args[0], np.uint32), pointer(args[1], np.int64)
    seed, first = np.uint64(key[0]), key[1] + args[2]
    for i in range(start, stop):
        out[4 * i], out[4 * i + 1], out[4 * i + 2], out[4 * i + 3] = philox(np.uint64(first + i), seed)
"""
