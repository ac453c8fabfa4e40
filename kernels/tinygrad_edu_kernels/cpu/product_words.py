"""The words with which every matmul kernel is launched, and their names.

A kernel gets one pointer, `args`, to 64-bit words. For a product they are a `Launch`, then the sizes that this
kernel needs, and then six nests. Both the planner and the kernel name the words by the same tuple.
"""

from array import array
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from .nests import nest_words

Walk = tuple[tuple[int, ...], tuple[int, ...]]  # The sizes and strides of the dimensions that one index spans.


class Launch(NamedTuple):
    # Addresses, which are filled in for each run.
    c: int
    a: int
    b: int
    scratch: int
    epilogue: int  # A kernel to run on each finished block of C, or 0,
    epilogue_args: int  # and its own words.
    # At which word the nest starts that walks each index of A and of B.
    a_batch: int
    a_m: int
    a_k: int
    b_batch: int
    b_k: int
    b_n: int


SIZES_START = len(Launch._fields)
C, A, B, SCRATCH, EPILOGUE, EPILOGUE_ARGS = ADDRESSES = range(Launch._fields.index("a_batch"))


def product_words(sizes: Sequence[int], a: Sequence[Walk], b: Sequence[Walk]) -> "array[int]":
    """All the words of a launch, with 0 for each address."""
    nests = [nest_words(shape, [strides]) for shape, strides in (*a, *b)]
    starts = accumulate(map(len, nests[:-1]), initial=SIZES_START + len(sizes))
    return array("q", [*[0] * len(ADDRESSES), *starts, *sizes, *(word for nest in nests for word in nest)])
