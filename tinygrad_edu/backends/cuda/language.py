"""Elementwise programs in CUDA C."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tinygrad_edu_kernels.cuda import Code

from ...core.dtypes import DType, Kind, Number
from ...core.expr import Program
from ..render import INFIX, Language

_TYPES = {
    "bool": "bool",
    "uint8": "unsigned char",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}


def literal(value: Number) -> str:
    if isinstance(value, int):
        return f"({value + 1}LL - 1)" if value < 0 else f"{value:d}LL"  # The lowest int64 has no literal.
    if math.isfinite(value.real):
        return repr(value)
    return "NOT_A_NUMBER" if value != value else "INFINITE" if value.real > 0 else "-INFINITE"


CUDA_C = Language(
    statement="{type} {name} = {value};",
    call="{op}({args})",
    spellings={
        **INFIX,
        "cast": "({type})({0})",
        "neg": "-{0}",
        "abs": "fabs({0})",
        "hypot": "fmin(hypot({args}), fabs({0}) + fabs({1}))",
        "quotient": "{0} / {1}",
        ("fmod", Kind.INTEGER): "{0} % {1}",
        ("pow", Kind.INTEGER): "whole_power({args})",
        "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
        "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
        "where": "{0} ? {1} : {2}",
        "complex": "{type}({args})",
        "real": "{0}.re",
        "imag": "{0}.im",
    },
    type_name=lambda dtype: _TYPES.get(dtype.name, dtype.name),
    literal=literal,
)


def number_field(dtype: DType) -> str:
    """The type that a Python number has in a job."""
    return {Kind.FLOAT: "double", Kind.COMPLEX: "Complex<double>"}.get(dtype.kind, "index_t")


def element_code(program: Program, lies: Sequence[str | None], first: int = 0) -> Code:
    """For the inputs from `first` on. `lies` says how each one's vectors lie in memory, and is None for a number."""
    fields, loads, inputs = [], list[str](), []
    for at, (dtype, lie) in enumerate(zip(program.inputs[first:], lies), start=first):
        name, array = CUDA_C.type_name(dtype), len(loads) + 1
        if lie:
            fields.append(f"const {name}* x{at};")
            loads.append(f"auto x{at} = load<WIDTH, {lie}>(job.x{at} + at[{array}], loops.step({array}));")
        else:
            fields.append(f"{number_field(dtype)} x{at};")
        inputs.append(f"{name} v{at} = " + (f"x{at}.at[i];" if lie else f"job.x{at};"))
    return Code(" ".join(fields), "\n".join(loads), "\n".join(inputs + CUDA_C.statements(program)))
