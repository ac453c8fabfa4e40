"""Sizes that are written as formulas, such as `ceil(n / 16), 4`. They come from a learner, so they are not `eval`ed."""

from __future__ import annotations

import ast
import math
import operator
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


def evaluate(formula: str, sizes: Mapping[str, int]) -> tuple[int, ...]:
    try:
        tree = ast.parse(formula.strip(), mode="eval").body
        values = [_value(part, sizes) for part in (tree.elts if isinstance(tree, ast.Tuple) else [tree])]
    except (SyntaxError, KeyError, TypeError, ValueError, ArithmeticError, RecursionError):
        known = ", ".join([*sizes, *_FUNCTIONS])
        raise ValueError(f"Cannot work out `{formula}`. It may use whole numbers, + - * / //, and {known}.") from None
    if any(value != int(value) for value in values):
        raise ValueError(f"`{formula}` gives {', '.join(f'{value:g}' for value in values)}. Round up with ceil(...).")
    return tuple(map(int, values))
