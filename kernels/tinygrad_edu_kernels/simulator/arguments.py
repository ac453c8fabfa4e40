"""Puts a launch's arguments, and the variables that the source declares, where the kernel will look for them."""

from __future__ import annotations

import itertools
import numbers
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .errors import SimulationError
from .ptx import TYPES, Values, Variable, constant, split
from .regions import Regions

ALIGNMENT = 256  # Of what a GPU's allocator hands out.
_ELEMENTS = {"float": "f4", "double": "f8", "int": "i4", "unsigned": "u4", "unsigned int": "u4", "long long": "i8"}


class Table(NamedTuple):
    """An array that stands for something the kernel would compute, so reading it is free and is not traced."""

    values: Values


@dataclass(frozen=True)
class Inside:
    """A pointer so many bytes into an array, all of which the kernel may use."""

    array: Values
    offset: int


def declarations_of(source: str, name: str, count: int) -> list[str]:
    """The kernel's parameters as the source writes them. PTX keeps neither their names nor which are pointers."""
    code = re.sub(r"//.*|/\*[\s\S]*?\*/", "", source)
    match = re.search(rf"__global__[^;{{]*?\b{re.escape(name.split('<')[0].split(':')[-1])}\s*\(([^()]*)\)", code)
    found = [" ".join(each.split()) for each in split(re.sub(r"<[^<>]*>", "", match[1]))] if match else []
    return found if len(found) == count else [""] * count


def _pointer(array: Values, name: str, declared: str, regions: Regions, space: str = "global") -> int:
    if not array.flags.c_contiguous or array.dtype.hasobject or not array.dtype.isnative:
        raise ValueError(f"A kernel gets only the address of `{name}`, so it must be packed: np.ascontiguousarray.")
    element = _ELEMENTS.get(re.sub(r"\bconst\b", "", declared.split("*")[0]).strip())
    if element and array.dtype != np.uint8 and array.dtype.str[1:].replace("u", "i") != element.replace("u", "i"):
        raise TypeError(
            f"The kernel takes `{declared}`, and the array holds {array.dtype}. Use .astype(np.{np.dtype(element)})."
        )
    owner = array.base if isinstance(array.base, np.ndarray) else array
    skew = (array.ctypes.data - owner.ctypes.data) % ALIGNMENT  # A slice starts partway into an allocation.
    return regions.add(name, space, array.nbytes, array.reshape(-1).view(np.uint8), skew, itemsize=array.itemsize).start


def by_value(value: Any, parameter: Variable, name: str, declared: str) -> bytes:
    if "*" in declared or not isinstance(value, (numbers.Number, np.generic, np.ndarray)):
        wanted = "a NumPy array" if "*" in declared else "a number or a NumPy array"
        raise TypeError(f"`{name}` must be {wanted}, and is {type(value).__name__}. A tensor has .numpy().")
    if parameter.is_array:  # A struct.
        if len(packed := np.asarray(value).tobytes()) != parameter.nbytes:
            raise TypeError(f"`{name}` is a struct of {parameter.nbytes} bytes. Pass a NumPy record of that size.")
        return packed
    is_float = parameter.type[0] == "f" or (parameter.type[0] == "b" and re.search(r"\b(float|double)\b", declared))
    if is_float or (parameter.type[0] == "b" and isinstance(value, (float, np.floating))):
        return np.array(value, f"f{parameter.nbytes}").tobytes()
    bits = 8 * parameter.nbytes
    if not (isinstance(value, (numbers.Integral, np.bool_)) and -(2 ** (bits - 1)) <= int(value) < 2**bits):
        raise TypeError(f"`{name}` must be an integer that fits in {bits} bits, and is {value!r}.")
    return (int(value) % 2**bits).to_bytes(parameter.nbytes, "little")


def place_arguments(
    source: str, kernel: str, parameters: list[Variable], args: Sequence[Any], regions: Regions
) -> dict[str, Values]:
    """The address of each parameter. An array is passed as a pointer, and a number as the type that is declared."""
    declarations = declarations_of(source, kernel, len(parameters))
    if len(args) != len(parameters):
        listed = f" ({', '.join(declarations)})" if any(declarations) else ""
        raise TypeError(f"{kernel} takes {len(parameters)} arguments{listed}, and was given {len(args)}.")
    addresses: dict[str, Values] = {}
    pointers: dict[tuple[int, int], int] = {}  # One array that is passed twice is one region, so races in it show.

    def address(pointer: Values | Inside, name: str, declared: str = "") -> bytes:
        array, offset = (pointer.array, pointer.offset) if isinstance(pointer, Inside) else (pointer, 0)
        if (key := (array.ctypes.data, array.nbytes)) not in pointers or not array.flags.c_contiguous:
            pointers[key] = _pointer(array, name, declared, regions)
        return (pointers[key] + offset).to_bytes(8, "little")

    for position, (parameter, declared, value) in enumerate(zip(parameters, declarations, args)):
        name = re.findall(r"[A-Za-z_]\w*", declared)[-1] if declared else f"args[{position}]"
        if isinstance(value, Table):
            packed = _pointer(value.values, name, declared, regions, "const").to_bytes(8, "little")
        elif isinstance(value, tuple):  # A struct of 64-bit fields. Its pointers are named by their order.
            arrays = (f"{name}.pointer{number}" for number in itertools.count())
            packed_numbers = (struct.pack("qd"[type(x) is float], x) if type(x) in (int, float) else x for x in value)
            fields = (x if isinstance(x, bytes) else address(x, next(arrays)) for x in packed_numbers)
            packed = by_value(np.void(b"".join(fields)), parameter, name, declared)
        elif isinstance(value, Inside) or (isinstance(value, np.ndarray) and value.ndim and not parameter.is_array):
            if parameter.nbytes != 8 or parameter.type[0] == "f" or re.fullmatch(r"(long long|size_t) \w+", declared):
                raise TypeError(f"`{name}` must be a number, and is an array. Are the arguments in the right order?")
            packed = address(value, name, declared)
        else:
            packed = by_value(value, parameter, name, declared)
        region = regions.add(name, "param", len(packed), np.frombuffer(packed, np.uint8))
        addresses[parameter.name] = np.array([region.start])
    return addresses


def initial_bytes(variable: Variable) -> Values:
    """Of a `__device__` or `__constant__` variable. What is not given is zero."""
    data = np.zeros(variable.nbytes, np.uint8)
    try:
        given = b"".join(constant(text, TYPES[variable.type]).tobytes() for text in split(variable.initial or ""))
    except (ValueError, KeyError):
        raise SimulationError(
            f"`{variable.name}` starts with an address in it, which the simulator does not cover."
        ) from None
    data[: len(given)] = np.frombuffer(given, np.uint8)
    return data
