"""Gather and scatter. Words: the addresses of the indexed array, the index and the other array, the stride of the
indexed dimension, and then a nest over those three arrays in which that dimension of the first stands still."""

from functools import cache
from textwrap import indent

_ROWS = """
from tinygrad_edu_kernels.cpu.nests import inner_size, inner_stride, locate

@cfunc(KERNEL_SIGNATURE, **kernel_options)
def kernel(args, start, stop):
    table_start, index_start, other_start, stride, nest = args[0], args[1], args[2], args[3], advance(args, 4)
    size, steps = inner_size(nest), (inner_stride(nest, 0), inner_stride(nest, 1), inner_stride(nest, 2))
    for row in range(start, stop):
        table = advance(pointer(table_start, {type}), locate(nest, 0, row * size))
        index = advance(pointer(index_start, np.int64), locate(nest, 1, row * size))
        other = advance(pointer(other_start, {type}), locate(nest, 2, row * size))
        for i in range(size):
            place = i * steps[0] + index[i * steps[1]] * stride
{body}
"""


@cache
def gather_source(type_name: str) -> str:
    return _ROWS.format(type=type_name, body=" " * 12 + "other[i * steps[2]] = table[place]")


@cache
def scatter_source(type_name: str, statements: tuple[str, ...]) -> str:
    """`statements` combine v0, which is there, with v1. Two rows may name one place, so one thread must do all."""
    lines = [
        f"v0, v1 = {type_name}(table[place]), {type_name}(other[i * steps[2]])",
        *statements,
        "table[place] = result",
    ]
    return _ROWS.format(type=type_name, body=indent("\n".join(lines), " " * 12))
