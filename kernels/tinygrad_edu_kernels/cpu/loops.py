"""The loops around generated elementwise and reduction code.

A nest of loops reaches a kernel as words: the number of dimensions, their sizes, then each array's strides.
The innermost loop is written out for its strides, since only a stride known to be 1 or 0 lets it vectorise.
"""

import struct
from collections.abc import Sequence
from functools import cache
from textwrap import indent
from typing import Any, Literal

from numba import njit

from .driver import Kernel, build

#: How an operand moves along the innermost loop. "output" is the very memory being written, which has to be
#: said, or the compiler would fear an overlap. A "number" is passed by value.
Step = Literal["unit", "fixed", "strided", "output", "number"]


def step_of(stride: int) -> Step:
    return "unit" if stride == 1 else "fixed" if stride == 0 else "strided"


def nest_words(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[int]:
    return [len(shape), *shape, *(stride for each in strides for stride in each)]


def number_words(value: complex) -> tuple[int, ...]:
    """Two words that hold the bits of a Python number."""
    if isinstance(value, int):
        return value, 0
    return struct.unpack("2q", struct.pack("2d", value.real, value.imag))


@njit(error_model="numpy")
def locate(nest: Any, array: int, position: int) -> int:
    """The offset in one array of the element that the nest reaches at `position`."""
    ndim, offset = nest[0], 0
    for dim in range(ndim - 1, 0, -1):
        position, index = divmod(position, nest[1 + dim])
        offset += index * nest[1 + (array + 1) * ndim + dim]
    return offset + position * nest[1 + (array + 1) * ndim]


@njit
def inner_size(nest: Any) -> int:
    return nest[nest[0]]


@njit
def inner_stride(nest: Any, array: int) -> int:
    return nest[(array + 2) * nest[0]]


_IMPORTS = "from tinygrad_edu_kernels.cpu.loops import inner_size, inner_stride, locate\n"

_MAP = """
@cfunc(KERNEL_SIGNATURE, **kernel_options)
def kernel(args, start, stop):
    nest = advance(args, {nest_at})
    position = start
    while position < stop:
        run = min(inner_size(nest) - position % inner_size(nest), stop - position)
{before}
        for i in range(run):
{body}
        position += run
"""


@cache
def map_kernel(statements: tuple[str, ...], types: tuple[str, ...], steps: tuple[Step, ...]) -> Kernel:
    """`types` and `steps` describe the output, then the inputs. Each has two words, and the nest follows."""
    before: list[str] = []
    places: list[str] = []
    for array, (type_name, step) in enumerate(zip(types, steps)):
        if step == "number":
            before.append(f"x{array} = recast(advance(args, {2 * array}), {type_name})[0]")
        elif step != "output":
            before.append(
                f"p{array} = advance(pointer(args[{2 * array}], {type_name}), locate(nest, {array}, position))"
            )
        if step == "fixed" and array:
            before.append(f"x{array} = p{array}[0]")
        if step == "strided":
            before.append(f"s{array} = inner_stride(nest, {array})")
        moving = {"unit": f"p{array}[i]", "strided": f"p{array}[i * s{array}]", "output": places[0] if array else ""}
        places.append(moving.get(step, f"x{array}" if array else "p0[0]"))
    loads = [f"v{position} = {name}({place})" for position, (name, place) in enumerate(zip(types[1:], places[1:]))]
    source = _MAP.format(
        nest_at=2 * len(types),
        before=indent("\n".join(before), " " * 8),
        body=indent("\n".join([*loads, *statements, f"{places[0]} = result"]), " " * 12),
    )
    return build(_IMPORTS + source)


# Words: the two addresses, how many elements each result combines, and where the second nest begins. The first nest
# walks the results. The second walks the elements of one.
_COMBINE = """
@njit(fastmath={{"reassoc"}}, error_model="numpy")  # Without leave to regroup a sum, it cannot vectorise.
def combine(v0, v1):
{statements}
    return result

@cfunc(KERNEL_SIGNATURE, **kernel_options)
def kernel(args, start, stop):
    out, x, length = pointer(args[0], {type}), pointer(args[1], {type}), args[2]
    kept, reduced = advance(args, 4), advance(args, args[3])
"""
_ALONG_ROWS = """
    size, stride = inner_size(reduced), inner_stride(reduced, 0)
    for position in range(start, stop):
        total = {wide}({identity})
        for run in range(0, length, size):
            row = advance(x, locate(kept, 0, position) + locate(reduced, 0, run))
            for i in range(size):
                total = combine(total, {wide}(row[{index}]))
        out[position] = total
"""
# When neighbouring results come from neighbouring elements, work on many results at once.
_ACROSS_COLUMNS = """
    totals = on_stack(512, {wide})
    position = start
    while position < stop:
        run = min(inner_size(kept) - position % inner_size(kept), stop - position, 512)
        first = advance(x, locate(kept, 0, position))
        for i in range(run):
            totals[i] = {wide}({identity})
        for step in range(length):
            row = advance(first, locate(reduced, 0, step))
            for i in range(run):
                totals[i] = combine({wide}(totals[i]), {wide}(row[i]))
        for i in range(run):
            out[position + i] = totals[i]
        position += run
"""


@cache
def reduce_kernel(
    statements: tuple[str, ...], type_name: str, wide: str, identity: str, kept: Step, reduced: Step
) -> Kernel:
    """`statements` combine v0 and v1 of the type `wide`. `kept` and `reduced` are the two nests' inner steps."""
    loop = _ACROSS_COLUMNS if kept == "unit" else _ALONG_ROWS
    source = (_COMBINE + loop).format(
        statements=indent("\n".join(statements), " " * 4),
        type=type_name,
        wide=wide,
        identity=identity,
        index="i" if reduced == "unit" else "i * stride",
    )
    return build(_IMPORTS + source)


_RANDOM = """
from tinygrad_edu_kernels.philox import philox as python_philox
philox = njit(python_philox)

@cfunc(KERNEL_SIGNATURE, **kernel_options)
def kernel(args, start, stop):
    out, seed, offset = pointer(args[0], np.uint32), np.uint64(args[1]), args[2]
    for i in range(start, stop):
        out[4 * i], out[4 * i + 1], out[4 * i + 2], out[4 * i + 3] = philox(np.uint64(offset + i), seed)
"""


def random_kernel() -> Kernel:
    """Words: the address of the output, the seed, and the first counter."""
    return build(_RANDOM)
