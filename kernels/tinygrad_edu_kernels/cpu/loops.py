"""Writes the loops around elementwise code, which either stores each result or combines them in a reduction.

A size or stride that is known is written into the source, and the others are read from the kernel's words. Knowing the
innermost stride lets a loop vectorise. Knowing everything, as a compiled step does, also lets short loops unroll.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

from .machine import HAS_MASKS, INSTRUCTIONS

UNROLLED = 4  # A loop of at most so many turns is written out, and the one around it is vectorised.
SHORT_LOOP = 64  # In one of fewer, most of the time would go to the elements that do not fill a vector.
COLUMNS = 512  # So many neighbouring results of a reduction are worked on at once.

Known = tuple[int | None, ...]


class Reduction(NamedTuple):
    statements: tuple[str, ...]  # They combine v0 and v1.
    wide: str  # The type that accumulators are kept in.
    identity: str
    dims: tuple[int, ...]  # They come after all the others, or after all but the last.


class Loops(NamedTuple):
    """The output comes first among the arrays. An input that has no strides is a number."""

    statements: tuple[str, ...]  # From v0, v1, ... they compute `result`.
    types: tuple[str, ...]
    shape: Known
    strides: tuple[Known | None, ...]
    reduction: Reduction | None = None
    block: bool = False  # Of a matrix: `start` and `stop` are the positions of its first and last element.

    @property
    def shared(self) -> int:
        """How many outer loops are one range that threads share."""
        outer = min(self.reduction.dims) if self.reduction else len(self.shape) - 1
        if self.reduction and outer > 1 and (self.shape[-1] or SHORT_LOOP) <= UNROLLED:
            outer -= 1  # The last of them is the one to vectorise.
        return min(outer, 2) if self.reduction or outer else 1

    def pieces(self, shape: Sequence[int]) -> int:
        across = self.reduction and len(shape) - 1 not in self.reduction.dims
        return prod(shape[: self.shared]) * (-(-shape[-1] // COLUMNS) if across else 1)


def number_words(value: complex) -> tuple[int, ...]:
    """Two words that hold the bits of a Python number."""
    if isinstance(value, int):
        return value, 0
    return struct.unpack("2q", struct.pack("2d", value.real, value.imag))


def loop_words(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[int]:
    """They follow two words for each array: its address, or its number."""
    return [*shape, *(stride for each in strides for stride in each)]


class _Writer:
    def __init__(self, loops: Loops) -> None:
        self.loops, self.lines, self.depth = loops, list[str](), 1
        self.vectorised = False  # Whether the loop that will be has been closed.
        self.ndim, self.first_word = len(loops.shape), 2 * len(loops.types)

    def write(self, *lines: str) -> None:
        self.lines += ["    " * self.depth + line for line in lines]

    def loop(self, index: str, bounds: str) -> None:
        self.write(f"for {index} in range({bounds}):")
        self.depth += 1

    def known(self, name: str, value: int | None, word: int) -> str:
        """A literal, or a variable that is read once before the loops."""
        if value is None and (line := f"    {name} = args[{self.first_word + word}]") not in self.lines:
            self.lines.insert(0, line)
        return name if value is None else str(value)

    def size(self, dim: int) -> str:
        return self.known(f"n{dim}", self.loops.shape[dim], dim)

    def offset(self, array: int) -> str:
        terms = []
        for dim, stride in enumerate(self.loops.strides[array] or ()):
            if stride != 0:
                factor = self.known(f"s{array}_{dim}", stride, (array + 1) * self.ndim + dim)
                terms.append(f"i{dim}" if stride == 1 else f"i{dim} * {factor}")
        return " + ".join(terms) or "0"

    def share(self, columns: str = "") -> None:
        """Opens the loop over this thread's pieces, and takes each apart into indices."""
        shared = self.loops.shared
        if shared == 1 and not columns:
            self.loop("i0", "start, stop")
            return
        self.loop("piece", "start, stop")
        if columns:
            self.write(f"piece, left = piece // {columns}, piece % {columns} * {COLUMNS}")
        self.write(*[[], ["i0 = piece"], [f"i0, i1 = divmod(piece, {self.size(min(1, self.ndim - 1))})"]][shared])

    def enter(self, dims: Sequence[int]) -> None:
        for dim in dims:
            self.loop(f"i{dim}", self.size(dim))

    def masks_pay(self) -> bool:
        """With AVX2 they are slow. But there a choice between two single floats is a branch, which is slower still."""
        chooses = not self.loops.reduction and any("choose(" in line for line in self.loops.statements)
        return HAS_MASKS or (chooses and INSTRUCTIONS == "AVX2")

    def leave(self, depth: int, dims: Sequence[int] = ()) -> None:
        """Closes the loops that lie deeper, the innermost of which are over `dims`."""
        for dim in reversed(dims):
            self.depth, size = self.depth - 1, self.loops.shape[dim] or SHORT_LOOP
            if not self.vectorised and size > UNROLLED:
                if size < SHORT_LOOP and self.masks_pay():
                    self.write("mask_last_vector()")
                self.vectorised = True
        self.depth = depth

    def compute(self) -> None:
        for array, name in enumerate(self.loops.types[1:], start=1):
            value = f"x{array}" if self.loops.strides[array] is None else f"load(x{array}, {self.offset(array)})"
            self.write(f"v{array - 1} = {name}({value})")
        self.write(*self.loops.statements)

    def store(self, value: str) -> None:
        self.write(f"store(x0, {self.offset(0)}, {self.loops.types[0]}({value}))")

    def elementwise(self) -> None:
        if self.loops.block:
            self.loop("i0", f"start // {self.size(1)}, stop // {self.size(1)} + 1")
            self.loop("i1", f"start % {self.size(1)}, stop % {self.size(1)} + 1")
        else:
            self.share()
            self.enter(range(self.loops.shared, self.ndim))
        self.compute()
        self.store("result")
        self.leave(1, () if self.loops.block else range(self.loops.shared, self.ndim))

    def along_rows(self, reduction: Reduction) -> None:
        self.share()
        self.enter(range(self.loops.shared, reduction.dims[0]))
        outside = self.depth
        self.write(f"accumulator = {reduction.wide}({reduction.identity})")
        self.enter(reduction.dims)
        self.compute()
        self.write(f"accumulator = combine(accumulator, {reduction.wide}(result))")
        self.leave(outside, reduction.dims)
        self.store("accumulator")
        self.leave(1, range(self.loops.shared, reduction.dims[0]))

    def across_columns(self, reduction: Reduction) -> None:
        """When neighbouring results come from neighbouring elements, many results are worked on at once."""
        last, wide, width = self.ndim - 1, reduction.wide, self.size(self.ndim - 1)
        self.write(f"accumulators = on_stack({COLUMNS}, {wide})")
        self.share(f"(({width} + {COLUMNS - 1}) // {COLUMNS})")
        self.enter(range(self.loops.shared, reduction.dims[0]))
        outside, few = self.depth, (self.loops.shape[last] or COLUMNS + 1) <= COLUMNS

        def columns() -> None:
            self.loop("j", width if few else f"min({COLUMNS}, {width} - left)")
            self.write(f"i{last} = j" if few else f"i{last} = left + j")

        columns()
        self.write(f"accumulators[j] = {wide}({reduction.identity})")
        self.depth = outside
        self.enter(reduction.dims)
        columns()
        self.compute()
        self.write(f"accumulators[j] = combine({wide}(accumulators[j]), {wide}(result))")
        self.depth = outside
        columns()
        self.store("accumulators[j]")


def _operands(loops: Loops) -> Iterator[str]:
    for array, (name, strides) in enumerate(zip(loops.types, loops.strides)):
        number = f"recast(advance(args, {2 * array}), {name})[0]"
        yield f"    x{array} = " + (number if strides is None else f"pointer(args[{2 * array}], {name})")


@cache
def loop_source(loops: Loops) -> str:
    writer, reduction, head = _Writer(loops), loops.reduction, []
    if reduction is None:
        writer.elementwise()
    else:
        head = [
            '@njit(fastmath={"reassoc"}, error_model="numpy")  # Without leave to regroup a sum, it cannot vectorise.',
            "def combine(v0, v1):",
            *(f"    {line}" for line in (*reduction.statements, "return result\n")),
        ]
        if any("inf" in line for line in loops.statements):
            writer.write("inf = hidden(math.inf)  # Or LLVM skips masked elements, in a way that it cannot vectorise.")
        (writer.along_rows if len(loops.shape) - 1 in reduction.dims else writer.across_columns)(reduction)
    head += ["@cfunc(KERNEL_SIGNATURE, **kernel_options)", "def kernel(args, start, stop):"]
    return "\n".join([*head, *_operands(loops), *writer.lines, ""])
