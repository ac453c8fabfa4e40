"""Sizes that are written as formulas, such as `ceil(n / 16), 4`. They come from a learner, so they are not `eval`ed."""

from __future__ import annotations

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"ceil": math.ceil, "floor": math.floor, "min": min, "max": max}

LONGEST = 200  # Characters.
_REMARK = re.compile(r"//|/\*|[#;]|\.\s*$")
# Words straight after a formula. `16 by 16` is a slip and no remark, and so is `32, TILE`, which has one word.
_WORDS = re.compile(r"(?<=[\w)])(?:\s+(?!(?:x|by|times)\b)[^\W\d]|\s+\(|\s*(?:[-–—,:.]+|<-+)\s*[^\W\d]+\s+\w)")
_NEEDS_NO_DIVISOR = re.compile(r"(?:^|,)\s*(?:\d+|ceil\(.*\))\s*$")
_SENTENCE = re.compile(r"\s*[^\W\d]+\s+(?!x\b)[^\W\d]")


def _value(node: ast.expr, sizes: Mapping[str, int]) -> float:
    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.Name(id=name):
            return sizes[name]
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_value(left, sizes), _value(right, sizes))
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return _FUNCTIONS[name](*(_value(argument, sizes) for argument in arguments))
    raise SyntaxError


def _values(formula: str, sizes: Mapping[str, int]) -> list[float] | None:
    if len(formula := formula.strip()) > LONGEST:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has its own views on a remark such as "2d".
            tree = ast.parse(formula, mode="eval").body
        values = [_value(part, sizes) for part in (tree.elts if isinstance(tree, ast.Tuple) else [tree])]
    except (SyntaxError, KeyError, TypeError, ValueError, ArithmeticError, RecursionError):
        return None
    return values


def without_remark(line: str, sizes: Mapping[str, int]) -> str | None:
    """The formula that a launch line begins with, or None if the line is a sentence and sets nothing.

    `//` also divides, so it begins a remark only if the line cannot be worked out any further.
    """
    marked, unmarked = ([match.start() for match in each.finditer(line[: 2 * LONGEST])] for each in (_REMARK, _WORDS))
    at_mark, at_words = (
        next((line[:end] for end in reversed(ends) if _values(line[:end], sizes)), "")
        for ends in ([*marked, len(line)], unmarked)
    )
    if at_mark and len(at_words) > len(at_mark) and not _NEEDS_NO_DIVISOR.search(at_mark):
        raise ValueError(f"In `{line.strip():.{LONGEST}}`, `//` may divide or begin a remark. Begin the remark with #.")
    if at_mark or at_words:
        return at_mark or at_words
    return None if _SENTENCE.match(line) else line


def evaluate(formula: str, sizes: Mapping[str, int]) -> tuple[int, ...]:
    if (values := _values(formula, sizes)) is None:
        raise ValueError(
            f"Cannot work out `{formula.strip():.{LONGEST}}`. In up to {LONGEST} characters, it may use whole numbers, "
            f"+ - * / //, and {', '.join([*sizes, *_FUNCTIONS])}."
        )
    if not all(abs(value) < 2**63 for value in values):
        raise ValueError(f"`{formula}` gives a number that is far too large.")
    if any(value != int(value) for value in values):
        raise ValueError(f"`{formula}` gives {', '.join(f'{value:g}' for value in values)}. Round up with ceil(...).")
    return tuple(map(int, values))
