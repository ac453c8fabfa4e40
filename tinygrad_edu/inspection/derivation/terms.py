"""An expression for a tensor, and the lines of Python that compute some of those."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ...core.layout import Shape

# How tightly an expression binds. An operand that binds less tightly than its place asks for gets parentheses.
COMPARISON, BITS, SUM, PRODUCT, SIGN, ATOM = range(6)
LONGEST = 64  # Letters. A longer expression gets a line of its own.


@dataclass(eq=False)
class Term:
    template: str  # With {0}, {1} and so on for the `args`.
    args: tuple[Term, ...] = ()
    shape: Shape = ()
    #: "new" has memory of its own, "view" shares that of its operand, and "repeat" has elements that share memory.
    #: A "write" is a statement that changes its first operand. The others are "name", "number" and "unknown".
    kind: str = "new"
    binds: int = ATOM
    places: tuple[int, ...] = (ATOM,)  # What the first few operands' places ask for.
    value: Any = (
        None  # A number, what a new tensor is filled with, or the tensor behind a name that has to be passed in.
    )
    time: int = field(default_factory=count().__next__)

    def __post_init__(self) -> None:
        if any(arg.kind == "unknown" for arg in self.args):
            self.kind, self.args = "unknown", ()


UNKNOWN = Term("", kind="unknown")


def listed(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers)) or "()"


def broadcast(*terms: Term) -> Shape:
    return np.broadcast_shapes(*(term.shape for term in terms))


def operator(symbol: str, binds: int, left: Term, right: Term) -> Term:
    places = (ATOM, ATOM) if binds == BITS else (binds + (binds == COMPARISON), binds + 1)
    return Term(f"{{0}} {symbol} {{1}}", (left, right), broadcast(left, right), binds=binds, places=places)


def function(name: str, *args: Term) -> Term:
    template = f"{name}({', '.join(f'{{{at}}}' for at in range(len(args)))})"
    return Term(template, args, broadcast(*args), places=())


def number(value: Any) -> Term:
    text = f"{value:.0f}" if isinstance(value, float) and value.is_integer() and abs(value) < 1e6 else repr(value)
    text = (
        f"complex({text!r})" if isinstance(value, complex) else text.replace("inf", "te.inf").replace("nan", "te.nan")
    )
    return Term(text, kind="number", binds=SIGN if text[0] == "-" else ATOM, value=value)


class Code(NamedTuple):
    text: str
    binds: int = ATOM
    is_own: bool = False  # It can be added to in place, and nothing else will change.

    def at(self, place: int) -> str:
        return self.text if self.binds >= place else f"({self.text})"

    @property
    def owned(self) -> str:
        return self.text if self.is_own else f"{self.at(ATOM)}.clone()"


def _behind(results: Sequence[Term]) -> list[Term]:
    found, waiting = set(results), list(results)
    while waiting:
        fresh = set(waiting.pop().args) - found
        found |= fresh
        waiting += fresh
    return sorted(found, key=lambda term: term.time)


def written_out(
    results: Sequence[Term], name_of: Callable[[Term], str], temporary: Callable[[], str]
) -> tuple[list[str], list[Code]]:
    """The lines that have to come first, and then the code for each result.

    A term gets a variable if it is used twice or is long. So it does if a write comes between it and its use.
    """
    terms = _behind(results)
    writes = [term.time for term in terms if term.kind == "write"]
    uses, stored = Counter(results), {term for term in results if writes and term.time < writes[-1]}
    for term in terms:
        uses.update(term.args)
        stored |= {arg for arg in term.args if bisect_left(writes, arg.time) != bisect_left(writes, term.time)}
        stored |= set(term.args[:1]) if term.kind == "write" else set()

    lines, codes = list[str](), dict[Term, Code]()
    for term in terms:
        args = [codes[arg] for arg in term.args]
        texts = [arg.at(place) for arg, place in zip(args, (*term.places, *[COMPARISON] * len(args)))]
        if term.kind in ("name", "number"):
            codes[term] = Code(name_of(term) if term.kind == "name" else term.template, term.binds)
        elif term.kind == "write":
            lines.append(term.template.format(*texts))
            codes[term] = Code(texts[0], is_own=uses[term] == 1)
        else:
            is_own = term.kind == "new" or (term.kind == "view" and args[0].is_own)
            code = Code(term.template.format(*texts), args[0].binds if term.template == "{0}" else term.binds, is_own)
            if uses[term] > 1 or term in stored or (len(code.text) > LONGEST and term not in results):
                is_in_danger = bool(writes) and term.time < writes[-1]
                lines.append(f"{(name := temporary())} = {code.owned if is_in_danger else code.text}")
                code = Code(name, is_own=is_own and uses[term] == 1)
            codes[term] = code
    return lines, [codes[result] for result in results]
