"""A model of one core's caches, to count what a kernel's order of accesses costs.

Each level keeps lines of 64 bytes. An address may lie only in one set of a few lines, and a full set drops the line
that was used longest ago. Writing a line counts as reading it. Real caches also fetch ahead, and choose otherwise.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiler import compile_kernel
from .intrinsics import helper
from .machine import caches

LINE = 64

_KERNEL = """
from tinygrad_edu_kernels.cpu.cache_model import count_misses

@njit("void(int64[:, ::1], int64[:, :, ::1], int64[:, ::1], int64[::1])", **kernel_options)
def kernel(rectangles, held, shapes, misses):
    count_misses(rectangles, held, shapes, misses)
"""


@helper
def use(held: Any, level: int, place: int, ways: int, line: int) -> bool:
    """Moves `line` to the front of its set, and says whether it was there."""
    previous = line
    for way in range(ways):
        held[level, place, way], previous = previous, held[level, place, way]
        if previous == line:
            return True
    return False


@helper
def count_misses(rectangles: Any, held: Any, shapes: Any, misses: Any) -> None:
    for number in range(len(rectangles)):
        for row in range(rectangles[number, 1]):
            start = rectangles[number, 0] + row * rectangles[number, 2]
            for line in range(start // LINE, (start + rectangles[number, 3] - 1) // LINE + 1):
                for level in range(len(shapes)):
                    if use(held, level, line % shapes[level, 0], shapes[level, 1], line):
                        break
                    misses[level] += 1


def bytes_delivered(
    threads: list[NDArray[np.int64]], pauses: Sequence[int] = (), look: Callable[[NDArray[np.int64]], None] = print
) -> list[int]:
    """By each cache from level 1 on, and last by main memory. The caches start empty, and threads share only the last.

    Each thread's accesses are rectangles, in order: an address, a number of rows, their stride and their bytes. After
    so many accesses as each of the `pauses` says, `look` is shown the lines that each level holds, with -1 for none.
    """
    shapes = np.array([(cache.nbytes // LINE // cache.ways, cache.ways) for cache in caches()], np.int64)
    held, misses = np.full((len(shapes), *shapes.max(0)), -1, np.int64), np.zeros(len(shapes), np.int64)
    done = 0
    for rectangles in threads:
        held[:-1] = -1
        cuts = [pause - done for pause in pauses if done < pause <= done + len(rectangles)]
        for at, stretch in enumerate(np.split(rectangles, cuts)):
            compile_kernel(_KERNEL)(np.ascontiguousarray(stretch), held, shapes, misses)
            if at < len(cuts):
                look(held.reshape(len(shapes), -1))
        done += len(rectangles)
    return [sum(int(each[:, 1] @ each[:, 3]) for each in threads), *(LINE * misses).tolist()]
