"""How the Vulkan backend spells elementwise programs, and reads and writes each dtype in a buffer of words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.dtypes import DType, Kind, Number, bool_, float32
from ..core.expr import Program
from .render import INFIX, Language

FIRST_ARRAY = 12  # In a shader's words. Each array has two: its offset, or the bits of a number.


def number_words(value: Number) -> list[int]:
    with np.errstate(over="ignore"):
        held = np.array([value, 0], np.float32) if isinstance(value, float) else np.array([value], np.int64)
    return held.view(np.uint32).tolist()


def _literal(value: Number) -> str:
    low, high = number_words(value)
    return f"bits({low:#x}u)" if isinstance(value, float) else f"whole({low:#x}u, {high:#x}u)"


WGSL = Language(
    statement="let {name} = as_{type}({value});",
    call="f_{op}({args})",
    spellings={
        **INFIX,
        **{(op, Kind.FLOAT): f"f_{op}({{args}})" for op in ("mul", "div", "lt", "le", "eq")},
        **{(op, Kind.BOOL): "{0} | {1}" for op in ("add", "maximum")},
        **{(op, Kind.BOOL): "{0} & {1}" for op in ("mul", "minimum")},
        ("ne", Kind.FLOAT): "!f_eq({args})",
        ("lt", Kind.BOOL): "!{0} & {1}",
        ("le", Kind.BOOL): "!{0} | {1}",
        ("xor", Kind.BOOL): "{0} != {1}",
        ("maximum", Kind.INTEGER): "max({args})",
        ("minimum", Kind.INTEGER): "min({args})",
        ("fmod", Kind.INTEGER): "{0} % {1}",
        ("pow", Kind.INTEGER): "{type}(whole_power(i64({0}), i64({1})))",
        "cast": "{type}({0})",
        ("cast", float32, bool_): "size_bits({0}) != 0u",
        "neg": "-{0}",
        ("neg", Kind.FLOAT): "f_neg({0})",
        "abs": "magnitude({0})",
        "trunc": "trunc({0})",
        "rint": "round({0})",
        "quotient": "{0} / {1}",
        "shl": "{0} << u32({1})",
        "shr": "{0} >> u32({1})",
        "where": "select({2}, {1}, {0})",
    },
    type_name=lambda dtype: dtype.name,
    literal=_literal,
)

#: A value from the word or two at `i`, and those words from the value `x`.
_CODECS = {
    "float32": ("bitcast<f32>({low})", "vec2u(bitcast<u32>(x))"),
    "int64": ("whole({low}, {high})", "vec2u(u32(u64(x)), u32(u64(x) >> 32u))"),
    "int32": ("bitcast<i32>({low})", "vec2u(bitcast<u32>(x))"),
    "bool": ("(({low} >> shift) & 255u) != 0u", "vec2u(u32(x))"),
    **{
        name: (f"as_{name}(bitcast<i32>({{low}} >> shift))", "vec2u(bitcast<u32>(x))")
        for name in ("uint8", "int8", "int16")
    },
}


def check_dtype(dtype: DType, is_tensor: bool = True) -> None:
    """A Python float is a float64 too, but it only ever meets float32 tensors, and arrives as a float32."""
    if dtype.name not in _CODECS and (is_tensor or dtype.name != "float64"):
        raise NotImplementedError(
            f"The vulkan backend does not compute with {dtype}, which many GPUs lack. Use .float(), or .cpu()."
        )


def arrays_source(arrays: Sequence[tuple[DType, int | None]]) -> str:
    """Each array is its dtype and the number of its buffer, or None for a Python number. The first is written."""
    shared = arrays[0][0].itemsize < 4  # Then several threads write into one word, and must do so atomically.

    def word(buffer: int | None, place: str) -> str:
        return f"atomicLoad(&buffer1[{place}])" if shared and buffer == 1 else f"buffer{buffer}[{place}]"

    kinds = {1: "atomic<u32>"} if shared else {}
    lines = [
        f"@group(0) @binding({n}) var<storage, read_write> buffer{n}: array<{kinds.get(n, 'u32')}>;"
        for n in sorted({buffer for _, buffer in arrays if buffer})
    ]
    for number, (dtype, buffer) in enumerate(arrays):
        check_dtype(dtype, buffer is not None)
        own = FIRST_ARRAY + 2 * number
        find = f"let byte = words[{own}] + at * {dtype.itemsize}u; let i = byte / 4u; let shift = byte % 4u * 8u;"
        if buffer is None:
            raw = f"bitcast<f32>(words[{own}])" if dtype.is_floating_point else f"whole(words[{own}], words[{own + 1}])"
            lines.append(f"fn load{number}(at: u32) -> {dtype.name} {{ return {dtype.name}({raw}); }}")
            continue
        decode, encode = _CODECS[dtype.name]
        value = decode.format(low=word(buffer, "i"), high=word(buffer, "i + 1u"))
        lines.append(f"fn load{number}(at: u32) -> {dtype.name} {{ {find} return {value}; }}")
        if number == 0:
            mask = f"({256**dtype.itemsize - 1}u << shift)"
            write = "buffer1[i] = new_words[0];" + (" buffer1[i + 1u] = new_words[1];" if dtype.itemsize == 8 else "")
            if shared:
                write = f"atomicAnd(&buffer1[i], ~{mask}); atomicOr(&buffer1[i], (new_words[0] << shift) & {mask});"
            lines.append(f"fn store(at: u32, x: {dtype.name}) {{ {find} let new_words = {encode}; {write} }}")
    return "\n".join(lines)


def statements(program: Program, place: Any = None) -> str:
    """With `place`, which has an {array} in it, the inputs are loaded first."""
    for instruction in program.instructions:
        check_dtype(instruction.dtype, is_tensor=False)
    inputs = range(len(program.inputs) if place else 0)
    loads = [f"let v{at} = load{at + 1}({place.format(array=f'{at + 1}u')});" for at in inputs]
    return "\n    ".join([*loads, *WGSL.statements(program)])
