"""Two kernels that do nothing useful as fast as the CPU can: one only computes, and the other only moves bytes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import driver
from .machine import ROWS, VECTOR_BYTES, VECTORS
from .vectors import Vectors

CHAINS = ROWS * VECTORS  # A multiply-add must wait for the one before it in its chain, so many chains run at once.


class Trial(NamedTuple):
    run: Callable[[], None]
    amount: int  # FLOPs, or bytes.


@intrinsic
def multiply_add_chains(typing_context: Any, values: Any, steps: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        simd = Vectors(builder, 32)
        factor, *places = (simd.at(args[0], chain * simd.lanes) for chain in range(CHAINS + 1))
        factor, accumulators = simd.load(factor), [cgutils.alloca_once_value(builder, simd.load(at)) for at in places]
        with cgutils.for_range(builder, args[1]):
            for accumulator in accumulators:
                builder.store(simd.multiply_add(factor, factor, builder.load(accumulator)), accumulator)
        for accumulator, place in zip(accumulators, places):
            simd.store(builder.load(accumulator), place)
        return context.get_dummy_value()

    return types.void(values, types.int64), generate


@intrinsic
def add_vector(typing_context: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        simd = Vectors(builder, 32)
        simd.store(builder.fadd(simd.load(args[0]), simd.load(args[1])), args[0])
        return context.get_dummy_value()

    return types.void(target, source), generate


_KERNEL = """
from tinygrad_edu_kernels.cpu.limits import VECTOR_BYTES, add_vector, multiply_add_chains

@cfunc(KERNEL_SIGNATURE, **kernel_options)
def kernel(args, start, stop):
    address, share, repeats, streams = args[0], args[1], args[2], args[3]
    for thread in range(start, stop):
        own = advance(pointer(address, np.float32), thread * share)
        if streams:
            for _ in range(repeats):
                for i in range(0, share // 2, VECTOR_BYTES // 4):
                    add_vector(advance(own, i), advance(own, share // 2 + i))
        else:
            multiply_add_chains(own, repeats)
"""


def _on_each_thread(share: int, repeats: int, streams: bool) -> Callable[[], None]:
    threads = driver.threads()
    values = np.ones(threads * share + 16, np.float32)

    def run() -> None:
        aligned = -(-values.ctypes.data // 64) * 64
        driver.launch(driver.build(_KERNEL), [aligned, share, repeats, streams], threads, threads)

    return run


def arithmetic(steps: int = 2**19) -> Trial:
    """Multiply-adds on registers alone."""
    lanes = VECTOR_BYTES // 4
    return Trial(_on_each_thread(1024, steps, False), driver.threads() * steps * CHAINS * lanes * 2)


def streaming(nbytes: int, repeats: int) -> Trial:
    """`x += y` over so many bytes in all: two are read for each that is written."""
    share = nbytes // 4 // driver.threads() // 64 * 64
    return Trial(_on_each_thread(share, repeats, True), driver.threads() * repeats * share * 4 * 3 // 2)
