"""Checks gradients that were derived by hand, and guesses the slip behind the first that is wrong."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...autograd.modes import no_grad
from ...autograd.node import Node
from ...core import dtypes
from ...core.array import Array
from ...core.primitives import pack, to_host
from ...records.text import counted
from .derivation import Derivation


@dataclass(frozen=True)
class Comparison:
    """It is true if every gradient is right. Otherwise `name` is that of the first that is wrong."""

    message: str
    name: str | None = None
    #: "sum", "transpose", "path", "sign", "factor", "shape", or "other".
    slip: str | None = None

    def __bool__(self) -> bool:
        return self.name is None

    def __repr__(self) -> str:
        return self.message


def _numbers(x: Any) -> NDArray[Any]:
    if isinstance(x, Array):
        x = to_host(pack(x, dtypes.float32) if x.dtype.is_narrow else x)
    return np.asarray(x, complex if np.iscomplexobj(x) else float)


class _Gradient:
    """The engine's, for one node."""

    def __init__(self, derivation: Derivation, node: Node) -> None:
        self._derivation, self._paths = derivation, derivation.paths[node]
        self.right, self.variable = _numbers(derivation.gradients[node]), derivation.gradient_of(node)
        self.lines = [line for step in dict.fromkeys(p.step for p in self._paths) for line in derivation.steps[step][1]]
        eps = float(dtypes.finfo(node.signature[2]).eps)
        self._share = max(1e-4, 8 * eps)
        self._room = self._share * _largest(self.right)
        # A sum that should be 0, as for a bias before batch norm, leaves only rounding errors. They may be any.
        terms = [_largest(_numbers(derivation.gradients.get(path.sender, 0))) for path in self._paths]
        noise = 100 * eps * max(terms, default=0)
        if _largest(self.right) < noise and (len(self._paths) > 1 or any(".sum(" in line for line in self.lines)):
            self._room = noise

    def is_like(self, mine: NDArray[Any], other: NDArray[Any] | None = None) -> bool:
        other = self.right if other is None else other
        return mine.shape == other.shape and np.allclose(mine, other, self._share, self._room, equal_nan=True)

    def slip(self, mine: NDArray[Any]) -> tuple[str, str]:
        return self._of_values(mine) if mine.shape == self.right.shape else self._of_shape(mine)

    def _of_shape(self, mine: NDArray[Any]) -> tuple[str, str]:
        shape, lead = self.right.shape, mine.ndim - self.right.ndim
        facts = f"It has shape {mine.shape}, and needs {shape}."
        if mine.ndim > 1 and self.is_like(mine.swapaxes(-1, -2)):
            return "transpose", f"{facts} Its transpose is right."
        if mine.size == self.right.size and self.is_like(mine.reshape(shape)):
            return "shape", f"{facts} Its numbers are right, so look at keepdim."
        if lead >= 0 and all(size in (1, ours) for size, ours in zip(shape, mine.shape[lead:])):
            dims = [dim for dim, size in enumerate(mine.shape) if dim < lead or shape[dim - lead] != size]
            along = f"{'dimension' if len(dims) == 1 else 'dimensions'} {', '.join(map(str, dims))}"
            return "sum", f"{facts} A sum over {along} is missing: what is broadcast collects from each use."
        if mine.shape[::-1] == shape:
            return "transpose", f"{facts} It looks transposed."
        return next(self._of_variants(mine), ("shape", facts))

    def _of_values(self, mine: NDArray[Any]) -> tuple[str, str]:
        right = self.right
        for part, line in self._parts():
            uses = f"Its value is used {counted(len(self._paths), 'time')}, and the gradients of all paths add up."
            if self.is_like(mine + part):
                return "path", f"A second path is missing: that through {line}\n{uses}"
            if self.is_like(mine, part):
                return "path", f"A second path is missing. It has only that through {line}\n{uses}"
        if self.is_like(-mine):
            return "sign", "It has the wrong sign."
        if mine.ndim > 1 and self.is_like(mine.swapaxes(-1, -2)):
            return "transpose", "Its transpose is right."
        with np.errstate(all="ignore"):
            factor = float((np.vdot(right, mine) / np.vdot(right, right)).real)
            # Any one number is a multiple of any other, so there the factor has to be a plain one.
            near = Fraction(factor).limit_denominator(1000 if abs(factor) < 1 else 1) if np.isfinite(factor) else 0
            is_plain = near and abs(near - factor) < 1e-5 * abs(factor) and 1 in (abs(near.numerator), near.denominator)
            if factor and (is_plain or right.size > 1) and self.is_like(mine / factor):
                times = near if is_plain else f"{factor:.4g}"
                return "factor", f"It is off by a constant factor: it is {times} times the right one."
        for part, line in self._parts():
            if self.is_like(mine + 2 * part):
                return "sign", f"The path through {line} has the wrong sign."
        place = tuple(map(int, np.unravel_index(np.nan_to_num(abs(mine - right), nan=np.inf).argmax(), right.shape)))
        where = f"At {list(place)} it" if place else "It"
        return next(
            self._of_variants(mine), ("other", f"{where} is {mine[place]:.6g}, and should be {right[place]:.6g}.")
        )

    def _parts(self) -> Iterator[tuple[NDArray[Any], str]]:
        """What each path brings, with its line. The two of `h * h` also count as one."""
        by_step = [list(paths) for _, paths in groupby(self._paths, lambda path: path.step)]
        for paths in [*by_step, *([path] for path in self._paths)]:
            if len(paths) < len(self._paths):
                yield np.sum([_numbers(path.grad) for path in paths], 0), self._derivation.calls.line(paths[0].sender)

    def _of_variants(self, mine: NDArray[Any]) -> Iterator[tuple[str, str]]:
        """Runs the lines again with one slip put in, to see if that gives the same. Square matrices hide such slips."""
        code, derivation = "\n".join(self.lines), self._derivation
        if any(callable(derivation.values.get(name)) for name in re.findall(r"\w+", code)):
            return
        variants = [(match, "", "transpose", "A transpose is missing.") for match in re.finditer(r"\.m?T\b", code)]
        for match in re.finditer(r"(?<=\.sum\()\d", code):
            variants += [
                (match, str(dim), "sum", f"The sum is over dimension {dim}, not {match[0]}.") for dim in range(4)
            ]
        for match, other, slip, words in variants:
            namespace = {"te": sys.modules["tinygrad_edu"], **derivation.values, **derivation.arrived}
            namespace |= dict.fromkeys(re.findall(r"^(\w+) \+=", code, re.MULTILINE), 0)  # Not the engine's own.
            with suppress(RuntimeError, IndexError, KeyError), no_grad():
                exec(code[: match.start()] + other + code[match.end() :], namespace)
                if self.is_like(mine, _numbers(namespace[self.variable])):
                    yield slip, words


def _largest(x: NDArray[Any]) -> float:
    return float(abs(x[np.isfinite(x)]).max(initial=0))


def compare(derivation: Derivation, given: Mapping[str, Any]) -> Comparison:
    known = {name: node for name, node in derivation.variables.by_name.items() if node in derivation.gradients}
    if not given:
        raise TypeError("Give each gradient under the name of its tensor, as in compare(h=dh, b2=db2).")
    mine: dict[Node, tuple[str, NDArray[Any]]] = {}
    for name, x in given.items():
        if name not in known:
            hint = f" Use the tensor's name, as in {name[1:]}={name}." if name[1:] in known else ""
            names = ", ".join(list(known)[:40])
            raise ValueError(f"No tensor called {name!r} gets a gradient here.{hint} These do: {names}.")
        if x is None or isinstance(x, str):
            raise TypeError(f"The gradient for {name} is {x!r}. Give a tensor, an array or a number.")
        mine[known[name]] = name, _numbers(x)
    for done, node in enumerate(filter(mine.__contains__, derivation.gradients)):
        (name, numbers), gradient = mine[node], _Gradient(derivation, node)
        if not gradient.is_like(numbers):
            slip, words = gradient.slip(numbers)
            before = f" The {done} before it in backward's order {'is' if done == 1 else 'are'} right." * bool(done)
            return Comparison(f"✗ The gradient of {name} is wrong.{before}\n{words}", name, slip)
    return Comparison("✓ The gradient is right." if len(mine) == 1 else f"✓ All {len(mine)} gradients are right.")
