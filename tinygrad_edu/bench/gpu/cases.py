"""What is measured on a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .. import cases


class Race(NamedTuple):
    kind: str  # "gemm", "conv2d", "step" or "dispatch".
    name: str
    sizes: tuple[int, ...] = ()
    dtype: str = "float32"
    rung: str | None = None  # If not the engine's own choice.


RACES = (
    *(Race("gemm", f"float32 {n}", (n,)) for n in (1024, 2048, 4096)),
    Race("gemm", "bfloat16 4096, mma.sync", (4096,), "bfloat16", "async_copies"),
    Race("gemm", "bfloat16 4096", (4096,), "bfloat16"),
    *(
        Race("conv2d", case.name, (*case.shapes["x"], case.shapes["weight"][0]))
        for case in cases.CASES
        if case.function == "convolution"
    ),
    *(Race("step", case.name) for case in cases.CASES if case.kind == "step"),
    Race("step", "GPT-10M", dtype="bfloat16"),
    Race("dispatch", "dispatch", (2048,)),
)


def chosen(words: Sequence[str]) -> list[Race]:
    def fits(race: Race, word: str) -> bool:
        return word == race.kind or race.name.lower().startswith(word.lower())

    for word in words:
        if not any(fits(race, word) for race in RACES):
            names = "; ".join(race.name for race in RACES)
            raise ValueError(f"Nothing on a GPU is called {word!r}. Give gemm, conv2d, step, or one of: {names}.")
    return [race for race in RACES if not words or any(fits(race, word) for word in words)]
