"""An elementwise op as a small typed program, which each backend renders to its own source.

The op is written once, as a Python function of scalars. Calling it on `Expr` placeholders in place of numbers
leaves a tree of what it did, and that tree, flattened, is the `Program`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

from . import dtypes
from .dtypes import DType, Kind, Number

COMPARISONS = ("lt", "le", "eq", "ne")


def _operator(op: str, *, swap: bool = False) -> Callable[[Expr, Any], Expr]:
    return lambda self, other: call(op, other, self) if swap else call(op, self, other)


@dataclass(eq=False)
class Expr:
    """A scalar that remembers how it was computed."""

    op: str
    dtype: DType
    args: tuple[Expr, ...] = ()
    value: Any = None  # The position of an "input", or the number of a "constant".

    def to(self, dtype: DType) -> Expr:
        if self.dtype.is_complex and not dtype.is_complex:
            return self != 0 if dtype is dtypes.bool_ else call("real", self).to(dtype)
        if dtype is self.dtype:
            return self
        if (dtype.is_narrow or self.dtype.is_narrow) and dtypes.float32 not in (dtype, self.dtype):
            return self.to(dtypes.float32).to(dtype)  # So backends convert narrow floats to and from that alone.
        if dtype is dtypes.float8_e4m3fn:
            clamped = call("minimum", call("maximum", self, -dtypes.LARGEST_E4M3), dtypes.LARGEST_E4M3)
            return Expr("cast", dtype, (clamped,))
        if self.dtype.is_floating_point and dtype.kind is Kind.INTEGER:
            # Processors disagree on NaN and on what is too large. As on x86, both give the lowest int32 or int64.
            wide = dtype if dtype is dtypes.int64 else dtypes.int32
            lowest = dtypes.extremes(wide)[0]
            fitting = call("where", call("abs", self) < -float(lowest.real), self, lowest)
            return Expr("cast", wide, (fitting,)).to(dtype)
        return Expr("cast", dtype, (self,))

    def __neg__(self) -> Expr:
        return call("neg", self)

    def __invert__(self) -> Expr:
        return self ^ (True if self.dtype is dtypes.bool_ else -1)

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", swap=True)
    __le__, __ge__ = _operator("le"), _operator("le", swap=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]

    def __abs__(self) -> Expr:
        return self.absolute()

    def __pow__(self, exponent: Any) -> Expr:
        return self * self if type(exponent) is int and exponent == 2 else self.power(exponent)

    def where(self, condition: Expr, other: Any) -> Expr:
        return call("where", condition, self, other)

    def __getattr__(self, name: str) -> Callable[..., Expr]:
        """`x.exp()` is `scalar.exp(x)`, so that one function can be run on scalars and on tensors."""
        from . import scalar  # It is written in these.

        op = getattr(scalar, {"abs": "absolute", "pow": "power"}.get(name, name), None)
        if not isinstance(op, ScalarOp):
            known = ", ".join(name for name, each in vars(scalar).items() if isinstance(each, ScalarOp))
            raise AttributeError(f"A scalar has no {name!r}. Write it with operators and these: {known}.")
        first = self.to(dtypes.float32) if op.floating and not self.dtype.is_differentiable else self
        return lambda *others: op(*_unify(first, *others))

    def __bool__(self) -> bool:
        raise TypeError("An elementwise op cannot branch on a value with `if`. Use a.where(condition, b).")


def _unify(*values: Expr | Number) -> list[Expr]:
    """Casts to one dtype. Numbers take the dtype of the expressions beside them."""
    typed = [value.dtype for value in values if isinstance(value, Expr)]
    dtype = reduce(dtypes.promote_types, typed) if typed else dtypes.common_dtype((), (), map(type, values))
    return [value.to(dtype) if isinstance(value, Expr) else constant(value, dtype) for value in values]


def constant(value: Number, dtype: DType) -> Expr:
    if dtype.is_complex:
        return call("complex", constant(value.real, dtype.to_real()), constant(value.imag, dtype.to_real()))
    if dtype is dtypes.uint8:
        value = int(value.real) % 256
    return Expr("constant", dtype, value=dtype.numpy.type(value).item())


def call(op: str, *values: Expr | Number) -> Expr:
    """One primitive operation. Every backend has a spelling for each."""
    if op == "where":
        (condition,), choices = _unify(values[0]), _unify(*values[1:])
        return Expr(op, choices[0].dtype, (condition.to(dtypes.bool_), *choices))
    args = _unify(*values)
    dtype = args[0].dtype
    if op in COMPARISONS:
        dtype = dtypes.bool_
    elif op in ("real", "imag", "complex"):
        dtype = dtype.to_complex() if op == "complex" else dtype.to_real()
    return Expr(op, dtype, tuple(args))


@dataclass(frozen=True, eq=False)
class ScalarOp:
    """A function of scalars, with its rules for dtypes."""

    name: str
    function: Callable[..., Expr]
    floating: bool = False  # Integers become floats first, as for `exp`.
    kinds: Collection[Kind] = tuple(Kind)  # What it is defined for.
    conditions: int = 0  # So many leading operands keep their own dtype, as the first of `where` does.
    wraps: bool = False  # On integers it is arithmetic modulo a power of two, so a number may be wrapped round first.

    def __call__(self, *values: Expr | Number) -> Expr:
        return self.function(*values)


class Instruction(NamedTuple):
    op: str
    dtype: DType
    args: tuple[int, ...]  # Positions of earlier instructions.
    value: Any


@dataclass(frozen=True, eq=False)
class Program:
    """Straight-line code. The inputs come first, and the last instruction is the result."""

    name: str
    inputs: tuple[DType, ...]
    instructions: tuple[Instruction, ...]
    natural_dtype: DType  # Of the result, before any cast to the dtype of `out=`.

    @property
    def dtype(self) -> DType:
        return self.instructions[-1].dtype

    @cached_property
    def text(self) -> str:
        """Equal for programs that do the same."""
        return str(self)

    def __str__(self) -> str:
        lines = []
        for position, (op, dtype, args, value) in enumerate(self.instructions):
            operands = ", ".join(f"v{arg}" for arg in args) if args else value
            lines.append(f"v{position}: {dtype.name} = {op}({operands})")
        return "\n".join(lines)


@lru_cache(maxsize=4096)
def trace(op: ScalarOp, inputs: tuple[DType, ...], common: DType, out: DType | None = None) -> Program:
    """Runs `op` on placeholders, cast to the `common` dtype, and writes down what it did."""
    placeholders = [Expr("input", dtype, value=position) for position, dtype in enumerate(inputs)]
    conditions, values = placeholders[: op.conditions], placeholders[op.conditions :]
    if op.name == "copy":
        result = op(*conditions, *(x.to(common) for x in values))
    else:
        conditions = [x.to(dtypes.widened(x.dtype)) for x in conditions]
        result = op(*conditions, *(x.to(dtypes.widened(common)) for x in values))
        if common.is_narrow and result.dtype is dtypes.float32:
            result = result.to(common)
        elif common.is_narrow:  # A number is rounded before it is compared, so that 0.1 in float16 equals 0.1.
            result = op(*conditions, *(x.to(common).to(dtypes.float32) for x in values))
    instructions: list[Instruction] = []
    positions: dict[int, int] = {}

    def emit(expr: Expr) -> int:
        if id(expr) not in positions:
            args = tuple([emit(arg) for arg in expr.args])
            positions[id(expr)] = len(instructions)
            instructions.append(Instruction(expr.op, expr.dtype, args, expr.value))
        return positions[id(expr)]

    stored = result.to(out or result.dtype)
    if stored.op == "input":
        stored = Expr("cast", stored.dtype, (stored,))  # A plain copy still needs an instruction of its own.
    for expr in (*placeholders, stored):
        emit(expr)
    return Program(op.name, inputs, tuple(instructions), result.dtype)
