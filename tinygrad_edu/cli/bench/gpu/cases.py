"""What is measured on a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import cases
from . import sweep


class Race(NamedTuple):
    kind: str
    name: str
    sizes: tuple[Any, ...] = ()
    dtype: str = "float32"
    rung: str | None = None  # If not the engine's own choice.


#: Batch, heads of queries, heads of keys, length and width.
ATTENTIONS = (16, 12, 12, 1024, 64), (8, 12, 4, 2048, 64), (4, 16, 16, 2048, 128), (2, 32, 8, 4096, 128)
#: Batch, channels, side, filters, their side and the stride.
CONVOLUTIONS = (
    (512, 64, 32, 64, 3, 1),
    (512, 256, 8, 256, 3, 1),
    (64, 128, 56, 128, 3, 1),
    (512, 64, 32, 128, 3, 2),
    (128, 256, 28, 512, 3, 2),
    (128, 256, 56, 64, 1, 1),
    (128, 512, 28, 1024, 1, 2),
)
MODELS = "GPT-2 124M", "Llama 150M", "ResNet-18", "U-Net"

RACES = (
    *(Race("gemm", f"float32 {n}", (n,)) for n in (1024, 2048, 4096)),
    Race("gemm", "bfloat16 4096, mma.sync", (4096,), "bfloat16", "async_copies"),
    Race("gemm", "bfloat16 4096", (4096,), "bfloat16"),
    *(
        Race("linear", "linear, {} x {} to {}".format(*sizes), sizes, "bfloat16")
        for sizes in ((16384, 3072, 768), (16384, 768, 3072), (16384, 768, 50304))
    ),
    *(
        Race("conv2d", case.name, (*case.shapes["x"], case.shapes["weight"][0]))
        for case in cases.CASES
        if case.function == "convolution"
    ),
    *(
        Race("convolution", "{4} x {4} with stride {5}, {0} x {1} x {2} x {2} to {3}".format(*x), x, "bfloat16")
        for x in CONVOLUTIONS
    ),
    *(
        Race("attention", "causal, {0} x {1} heads of {3} x {4}, on {2} of keys".format(*x), x, "bfloat16")
        for x in ATTENTIONS
    ),
    *(Race("step", case.name) for case in cases.CASES if case.kind == "step"),
    Race("step", "GPT-10M", dtype="bfloat16"),
    *(Race(kind, f"{model}, {kind}", (model,), "bfloat16") for kind in ("compiled", "eager") for model in MODELS),
    Race("dispatch", "dispatch", (2048,)),
    *(Race("sweep", f"{entry.expression} ({entry.form})", entry) for entry in sweep.entries()),
)
KINDS = tuple(dict.fromkeys(race.kind for race in RACES))


def chosen(words: Sequence[str]) -> list[Race]:
    """A word is a kind, the start of a name, or as in `sweep:cumsum` a kind and a part of a name."""

    def fits(race: Race, word: str) -> bool:
        kind, colon, part = word.partition(":")
        if colon or word in KINDS:
            return race.kind == kind and part.lower() in race.name.lower()
        return race.name.lower().startswith(word.lower())

    for word in words:
        if not any(fits(race, word) for race in RACES):
            raise ValueError(
                f"Nothing on a GPU is called {word!r}. Give one of {', '.join(KINDS)}; the start of a name, such as "
                "ResNet; or a kind and a part of a name, such as sweep:cumsum."
            )
    return [race for race in RACES if not words or any(fits(race, word) for word in words)]
