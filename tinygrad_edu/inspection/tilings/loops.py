"""Follows a user's loop nest: its Python runs on stand-ins for the arrays, which note each element that is used."""

from __future__ import annotations

import inspect
import sys
import textwrap
from bisect import bisect_left
from collections.abc import Callable, Sequence
from types import FrameType, FunctionType
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from ...core.array import Array
from ...core.primitives import to_host
from ...records.loop_nest import LINE, LoopArray, LoopNest

MOST_ACCESSES, MOST_ELEMENTS, MOST_ARRAYS = 300_000, 2**16, 9
_MAKERS = ("zeros", "ones", "empty", "full", "zeros_like", "ones_like", "empty_like", "full_like")
_ASKING = (np.shape, np.ndim, np.size)


class _Followed(NDArrayOperatorsMixin):
    """An array, or a view of one. `places` has the same shape, and holds each element's position in the whole array."""

    def __init__(self, follower: _Follower, number: int, values: NDArray[Any], places: NDArray[Any]) -> None:
        self._follower, self._number, self._values, self._places = follower, number, values, places
        self.shape, self.ndim, self.size, self.dtype = values.shape, values.ndim, values.size, values.dtype

    def _viewed(self, change: Callable[[NDArray[Any]], Any]) -> Any:
        values, places = change(self._values), change(self._places)
        if isinstance(values, np.ndarray) and (np.may_share_memory(values, self._values) or not values.size):
            return _Followed(self._follower, self._number, values, places)
        self._follower.note(self, places, False)  # It is one element, or a copy.
        return values

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        key = _plain(key)
        return self._viewed(lambda x: x[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        places = self._places[key := _plain(key)]
        is_itself = isinstance(value, _Followed) and value._number == self._number
        if not (is_itself and np.array_equal(value._places, places)):  # As after `x[i] += row`, which has written it.
            self._values[key] = _plain(value)
            self._follower.note(self, places, True)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        self._follower.note(self, self._places, False)
        values = np.array(self._values, dtype)
        values.flags.writeable = bool(copy)  # A write to it would be lost.
        return values

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        result = getattr(ufunc, method)(*map(_plain, inputs), **options)
        if out is None:
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return function(self._values) if function in _ASKING else function(*_plain(args), **_plain(options))

    def __getattr__(self, name: str) -> Any:
        if name == "T":
            return self._viewed(np.transpose)
        if name in ("reshape", "ravel", "transpose", "swapaxes", "squeeze"):
            return lambda *args: self._viewed(lambda x: getattr(x, name)(*args))
        if name == "fill":
            return lambda value: self.__setitem__(..., value)
        if name in ("sum", "mean", "max", "min", "argmax", "argmin", "any", "all", "dot", "astype", "flatten", "item"):
            return getattr(np.asarray(self), name)
        if name == "copy":
            return lambda: self._follower.made(np.array(self), is_written=True)
        raise AttributeError(f"an array's .{name} cannot be followed, so write it with indexing")


def _plain(x: Any) -> Any:
    """Reads all of each array in it."""
    if isinstance(x, (tuple, list)):
        return type(x)(map(_plain, x))
    return (
        {key: _plain(each) for key, each in x.items()}
        if isinstance(x, dict)
        else np.asarray(x)
        if isinstance(x, _Followed)
        else x
    )


class _NumPy:
    """What the function finds under `np`. The arrays that it makes are followed too."""

    def __init__(self, follower: _Follower) -> None:
        self._follower = follower

    def __getattr__(self, name: str) -> Any:
        def make(first: Any, *args: Any, **options: Any) -> _Followed:
            values = getattr(np, name.replace("empty", "zeros"))(getattr(first, "_values", first), *args, **options)
            return self._follower.made(values, is_written=False)

        return make if name in _MAKERS else getattr(np, name)


class _Follower:
    def __init__(self, function: FunctionType) -> None:
        self.code = function.__code__
        self.names: list[str] = []
        self.wholes: list[_Followed] = []
        self.cache_lines: list[NDArray[Any]] = []
        self.accesses: list[tuple[int, int, int, int]] = []
        self._known: dict[int, tuple[Any, Any]] = {}  # By the id of the real thing, which it keeps alive.
        self._next_line = 0

    def stand_in(self, x: Any, name: str) -> Any:
        """For an argument, or for something from outside that the function uses."""
        if id(x) not in self._known:
            inner = getattr(x, "py_func", x)
            if isinstance(x, (np.ndarray, Array.result_class)) and x.shape:
                self._known[id(x)] = x, self._followed(to_host(x) if isinstance(x, Array) else x, name)
            elif isinstance(inner, FunctionType) and (
                inner is not x or inner.__code__.co_filename == self.code.co_filename
            ):
                self._rebind(x, inner)
            elif isinstance(x, tuple) and type(x) is tuple:
                return tuple(self.stand_in(each, f"{name}[{at}]") for at, each in enumerate(x))
            else:
                return _NumPy(self) if x is np else x
        return self._known[id(x)][1]

    def _rebind(self, given: Any, function: FunctionType) -> None:
        namespace, code = dict(function.__globals__), function.__code__
        cells = tuple(type(cell)() for cell in function.__closure__ or ())
        copy = FunctionType(code, namespace, function.__name__, function.__defaults__, cells)
        copy.__kwdefaults__, self._known[id(given)] = function.__kwdefaults__, (given, copy)
        for name in namespace.keys() & inspect.getclosurevars(function).globals.keys():
            namespace[name] = self.stand_in(namespace[name], name)
        for name, cell, own in zip(code.co_freevars, function.__closure__ or (), cells):
            own.cell_contents = self.stand_in(cell.cell_contents, name)

    def _followed(self, x: NDArray[Any], name: str) -> _Followed:
        if x.size > MOST_ELEMENTS or len(self.wholes) == MOST_ARRAYS:
            limits = f"{MOST_ARRAYS} arrays of {MOST_ELEMENTS:,} elements each"
            raise ValueError(f"At most {limits} can be drawn, and {name or 'a new one'} goes past that. Use less")
        addresses = np.tensordot(np.array(x.strides, np.int64), np.indices(x.shape), 1).ravel()
        lines = (addresses - addresses.min(initial=0)) // LINE + self._next_line  # Each starts on a line of its own.
        self._next_line = int(lines.max(initial=self._next_line)) + 1
        self.names.append(name)
        self.cache_lines.append(lines)
        self.wholes.append(_Followed(self, len(self.wholes), x.copy(), np.arange(x.size).reshape(x.shape)))
        return self.wholes[-1]

    def made(self, values: NDArray[Any], is_written: bool) -> _Followed:
        """A buffer that is made on each turn of a loop is one array, since it would get the same memory again."""
        place = hash((self._frame().f_lasti, values.shape, values.dtype))
        if place not in self._known:
            self._known[place] = None, self._followed(values, "")
        known = self._known[place][1]
        self.wholes[known._number] = made = _Followed(self, known._number, values, known._places)
        self.note(made, made._places[: len(made) * is_written], True)
        return made

    def _frame(self) -> FrameType:
        """An access in a helper counts for the line that called it."""
        frame = sys._getframe(2)
        while frame.f_code is not self.code and frame.f_back:
            frame = frame.f_back
        return frame

    def note(self, array: _Followed, places: Any, writes: bool) -> None:
        frame, number = self._frame(), array._number
        if not self.names[number]:
            self.names[number] = next((name for name, x in frame.f_locals.items() if x is self.wholes[number]), "")
        line = frame.f_lineno
        self.accesses += [(number, place, int(writes), line) for place in places.ravel().tolist()]
        if len(self.accesses) > MOST_ACCESSES:
            raise ValueError(f"It makes more than {MOST_ACCESSES:,} accesses. Smaller arrays show the same")


def reuse_distances(lines: Sequence[int]) -> list[int]:
    last, times, found = dict[int, int](), list[int](), []  # `times` has when each line was last used, in order.
    for now, line in enumerate(lines):
        if line in last:
            at = bisect_left(times, last[line])
            del times[at]
        found.append(len(times) - at if line in last else -1)
        last[line] = now
        times.append(now)
    return found


def record(function: Callable[..., Any], args: Sequence[Any], cache_bytes: int = 2048) -> LoopNest:
    inner = getattr(function, "py_func", function)
    if not isinstance(inner, FunctionType) or not isinstance(args, (tuple, list)):
        raise TypeError("Give a Python or Numba function and its arguments, as in te.tiling(transpose, args=(out, x)).")
    if not isinstance(cache_bytes, int) or cache_bytes < LINE or cache_bytes % LINE:
        raise ValueError(f"cache_bytes must be a multiple of {LINE}, the size of a line, and is {cache_bytes!r}.")
    try:
        lines, first = inspect.getsourcelines(inner)
    except OSError:
        raise ValueError(f"The source of {inner.__name__} is not at hand. Define it in a file or a cell.") from None
    source, follower = textwrap.dedent("".join(lines)).splitlines(), _Follower(inner)
    bound = inspect.signature(inner).bind(*args)
    given = [follower.stand_in(x, name) for name, x in bound.arguments.items()]
    bound.arguments.update(zip(bound.arguments, given))
    try:
        follower.stand_in(function, "")(*bound.args)
    except Exception as error:
        step, line = error.__traceback__, first
        while step:
            line, step = step.tb_lineno if step.tb_frame.f_code is inner.__code__ else line, step.tb_next
        words = f"line {line - first + 1} of {inner.__name__}, `{source[line - first].strip()}`"
        raise ValueError(
            f"te.tiling cannot follow {words}. {type(error).__name__}: {str(error).rstrip('.')}."
        ) from error
    if not follower.accesses:
        raise ValueError(f"{inner.__name__} uses no element of an array. Pass NumPy arrays in args, and not lists.")

    used = sorted({number for number, *_ in follower.accesses})
    which, elements, writes, numbers = zip(*follower.accesses)
    places = [each.tolist() for each in follower.cache_lines]
    arrays = (LoopArray(follower.names[at] or "an array", follower.wholes[at].shape, tuple(places[at])) for at in used)
    distances = reuse_distances([places[at][element] for at, element in zip(which, elements)])
    accesses = tuple(map(used.index, which)), elements, writes, tuple(line - first + 1 for line in numbers)
    return LoopNest(inner.__name__, tuple(source), tuple(arrays), cache_bytes, *accesses, tuple(distances))
