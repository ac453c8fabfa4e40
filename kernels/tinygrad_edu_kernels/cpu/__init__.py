"""CPU kernels, compiled by Numba.

Every kernel is serial and has one signature, `kernel(args, start, stop)`: it does the pieces of work from `start`
to `stop`, described by the int64 words at `args`. The driver alone owns threads, and calls kernels by address.
"""
