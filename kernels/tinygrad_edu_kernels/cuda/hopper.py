"""What the kernels on hopper.cuh need from Python: their `wgmma` functions, and descriptions for the copy engine."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from . import inverse

LINE = 64  # Elements of 16 bits in a box's line.

Pair = tuple[int, int]


class Windows(NamedTuple):
    """Those of a convolution, over (images, height, width, channels). Each pair is down, and then across."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    size: Pair
    stride: Pair
    dilation: Pair
    borders: tuple[Pair, Pair]  # Zeros before and after.

    @property
    def corners(self) -> list[Pair]:
        """Each way, how far the first window's corner is from the first pixel, and the last's from the last."""
        geometry = zip(self.borders, self.size, self.dilation)
        return [(-before, after - gap * (size - 1)) for (before, after), size, gap in geometry]

    @property
    def counts(self) -> list[int]:
        return [
            (n - 1 + last - first) // step + 1
            for n, (first, last), step in zip(self.shape[1:], self.corners, self.stride)
        ]

    @property
    def lines(self) -> int:
        """That a pixel's channels take. The last is filled up with zeros."""
        return -(-self.shape[3] // LINE)

    @property
    def suits_the_copy_engine(self) -> bool:
        """The limits of cuTensorMapEncodeIm2col, and of the instruction's offsets."""
        is_aligned = self.strides[3] == 1 and all(0 < stride < 2**39 and stride % 8 == 0 for stride in self.strides[:3])
        is_near = all(-128 <= x < 128 for pair in self.corners for x in pair) and max(self.stride) <= 8
        return is_aligned and is_near and all(gap * (size - 1) < 256 for size, gap in zip(self.size, self.dilation))

    def words(self) -> list[int]:
        """The fields of `Windows` in windows.cuh."""
        divisors = [word for size in (*self.counts, self.size[1], self.lines) for word in (size, *inverse(size))]
        geometry = zip(self.corners, self.stride, self.dilation)
        return divisors + [word for (first, _), step, gap in geometry for word in (first, step, gap)]


NO_WINDOWS = [0] * 18


class Boxes(NamedTuple):
    """An array of 16-bit elements, innermost dimension first, that is copied in boxes of so many `rows`."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]  # From the second dimension on.
    rows: int
    windows: Windows | None = None


class TensorMap(NamedTuple):
    """An argument that the driver has to make, once the address is known."""

    pointer: Any
    boxes: Boxes


def _wgmma(columns: int, kind: str, a_in_registers: bool) -> str:
    count = columns // 2
    inputs = [f'"r"(a.at[{at}])' for at in range(4)] if a_in_registers else ['"l"(a)']
    inputs += ['"l"(b)', '"r"(int(adds))']
    if not a_in_registers:
        inputs.append('"n"(int(!A_ALONG_K))')
    inputs.append('"n"(int(!B_ALONG_K))')
    names = [f"%{at}" for at in range(count + len(inputs))]
    first_after_a = count + (4 if a_in_registers else 1)
    totals, a, (b, adds, *transposes) = (
        ", ".join(names[:count]),
        ", ".join(names[count:first_after_a]),
        names[first_after_a:],
    )
    operands = f"{{{totals}}}, {f'{{{a}}}' if a_in_registers else a}, {b}, p, 1, 1, {', '.join(transposes)}"
    text = f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{kind}.{kind} {operands};"
    outputs = ", ".join(f'"+f"(totals[{at // 4}][{at % 4}])' for at in range(count))
    return (
        f"template <bool A_ALONG_K, bool B_ALONG_K> __device__ void wgmma(Patch (&totals)[{columns // 8}], "
        f"{'const Fragment&' if a_in_registers else 'unsigned long long'} a, unsigned long long b, bool adds) {{ "
        f'asm volatile("{{ .reg .pred p; setp.ne.b32 p, {adds}, 0; {text} }}" : {outputs} : {", ".join(inputs)}); }}'
    )


@lru_cache(maxsize=64)
def wgmma(type_name: str, described: int, in_registers: int | None = None) -> str:
    """The functions for so many columns, with an A that is `described`, and with one that is `in_registers`."""
    kind = {"float16": "f16", "bfloat16": "bf16"}[type_name]
    return _wgmma(described, kind, False) + (f"\n{_wgmma(in_registers, kind, True)}" if in_registers else "")
