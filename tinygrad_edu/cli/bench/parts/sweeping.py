"""Runs one entry of the sweep in both libraries, on the same numbers, by the wall clock: Python's time counts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import Any

from ..cases import Case
from ..gate import check_draws, check_most
from ..record import Record
from ..timing import Times, in_turns
from .ours import te
from .peer import as_torch, torch, turns
from .sweep import SIDE, Entry, Form

TOLERANCE = 5e-3  # Of each value, plus the mean size. PyTorch's long sums in float32 are off by nearly so much.
STRAYS = 1e-5  # So many may differ altogether, since the last bit can decide a rounding or a comparison.
TURN_SECONDS, MOST_ROUNDS = 0.002, 5


@lru_cache(maxsize=16)
def _drawn(name: str, form: Form, side: int, device: str) -> tuple[Any, Any]:
    """For PyTorch and for us."""
    shape, dim = form.shape(side), form.dim
    torch.manual_seed(ord(name))
    normal, whole = partial(torch.randn, shape, device=device), partial(torch.randint, device=device)
    makers: dict[str, Callable[[], Any]] = {
        "xy": normal,
        "pq": lambda: 0.1 + 0.8 * torch.rand(shape, device=device),
        "mn": lambda: normal() > 0,
        "kj": lambda: whole(1000, shape),
        "z": lambda: normal(dtype=torch.complex64),
        "i": lambda: whole(shape[dim], shape),
        "u": lambda: normal().argsort(dim),
        "v": lambda: whole(shape[dim], (shape[dim],)),
        "r": lambda: torch.randperm(shape[dim], device=device),
        "c": lambda: whole(shape[-1], shape[:1]),
        "s": lambda: normal().sort().values,
        "a": lambda: torch.eye(shape[0], device=device) + ((x := normal()) + x.T) / shape[0],
    }
    return _for_both(next(make for names, make in makers.items() if name in names)())


def _for_both(theirs: Any) -> tuple[Any, Any]:
    return theirs, te.from_dlpack(theirs).clone(memory_format=te.contiguous_format)


@cache
def _weights(device: str, *shape: int) -> tuple[Any, Any]:
    return _for_both(torch.randn(shape, device=device))


def runner(library: Any, entry: Entry, side: int, device: str) -> Callable[[], Any]:
    code, shape, is_ours = compile(entry.expression, "sweep", "eval"), entry.form.shape(side), library is te
    seeds: list[Any] = []

    def back(function: Callable[..., Any], *args: Any) -> Any:
        args = tuple([x.detach().requires_grad_() if getattr(x, "dtype", None) is library.float32 else x for x in args])
        y = function(*args)
        if not seeds:
            seeds.append(_for_both(torch.arange(y.numel(), device=device).view(tuple(y.shape)) % 7 / 4 - 0.5)[is_ours])
        return library.autograd.grad(y, [x for x in args if getattr(x, "requires_grad", False)], seeds[0])

    names = {"T": library, "F": library.nn.functional, "D": device, "SIDE": side, "back": back, "d": entry.form.dim}
    names |= {
        "L": shape[entry.form.dim],
        "C": shape[1:2] and shape[1],
        "w": lambda *shape: _weights(device, *shape)[is_ours],
    }
    used = {*code.co_names, *(name for inner in code.co_consts for name in getattr(inner, "co_names", ()))}
    names |= {name: _drawn(name, entry.form, side, device)[is_ours] for name in used & set("xypqmnkjziuvrcsa")}
    return partial(eval, code, names)


def _tensors(result: Any) -> list[Any]:
    results = result if isinstance(result, tuple) else (result,)
    return [torch.tensor(x) if isinstance(x, bool) else as_torch(x) for x in results]


def compare(entry: Entry, ours: Any, theirs: Any) -> None:
    for found, wanted in zip(_tensors(ours), _tensors(theirs), strict=True):
        if entry.is_random:
            check_draws("ours", found, wanted)
        else:
            check_most("ours", found, wanted, TOLERANCE, STRAYS)


def rehearse(case: Case) -> None:
    for library in (te, torch):
        runner(library, Entry(*case.sizes), SIDE, "cuda")()


def _has_enough(name: str, times: Times) -> bool:
    return sum(times[name]) >= 10 * TURN_SECONDS


def measure(case: Case, rounds: int) -> Iterator[Record]:
    entry = Entry(*case.sizes)
    runs = {"PyTorch eager": runner(torch, entry, SIDE, "cuda"), "ours": runner(te, entry, SIDE, "cuda")}
    compare(entry, runs["ours"](), runs["PyTorch eager"]())
    times = in_turns(turns(runs, TURN_SECONDS, least=1), min(rounds, MOST_ROUNDS), has_enough=_has_enough)
    yield Record(case.kind, case.name, times)
