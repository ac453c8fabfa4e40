"""The arena of each reference model beside PyTorch's peak, how far 100 steps drift from eager, and planning time."""

import time
from collections.abc import Callable
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

import torch

import tinygrad_edu as te
from tinygrad_edu.cli.bench import cases, networks
from tinygrad_edu.compiler.passes import Options, run_passes
from tinygrad_edu.compiler.plan import plan
from tinygrad_edu.training.models import GPT

FUNCTIONS = SimpleNamespace(**{**vars(torch), **vars(torch.nn.functional)})


def training_step(library: Any, forward: Callable[..., Any], parameters: Any) -> Callable[..., Any]:
    optimizer = library.optim.AdamW(parameters, **cases.ADAMW)

    def step(x: Any, labels: Any) -> Any:
        optimizer.zero_grad()
        loss = library.nn.functional.cross_entropy(forward(x).flatten(0, -2), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def pytorchs_peak(case: cases.Case) -> int:
    """The most that its allocator had out during a step, above the parameters and the optimizer's state."""
    arrays = {name: torch.tensor(array) for name, array in case.inputs().items()}
    x, labels = arrays.pop("x")[0], arrays.pop("labels")[0]
    weights = [weight.requires_grad_() for weight in arrays.values()]
    step = training_step(torch, lambda x: getattr(networks, case.function)(FUNCTIONS, arrays, x), weights)
    step(x, labels)
    for weight in weights:
        weight.grad = None
    with torch.profiler.profile(profile_memory=True) as profile:
        step(x, labels)
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))


def train(case: cases.Case, wrap: Callable[..., Any], steps: int) -> tuple[Any, Any]:
    model, arrays = cases.model(case), case.inputs()
    step = wrap(training_step(te, model, model.parameters()))
    x, labels = te.tensor(arrays["x"]), te.tensor(arrays["labels"])
    return step, te.stack([step(x[at % len(x)], labels[at % len(x)]) for at in range(steps)])


def planning(layers: int) -> tuple[int, float]:
    """The number of captured kernels, and the seconds that all passes take on them."""
    model, tokens = GPT(65, 8, 32, layers), te.zeros(2, 8, dtype=te.int64)
    step = te.compile(training_step(te, model, model.parameters()))
    for _ in range(3):
        step(tokens, tokens.flatten())
    captured, started = step._replays[0].trace.step, time.process_time()
    plan(run_passes(captured, Options(True, True, False, True, True), te.device("cpu"))["schedule"], True)
    return len(captured.kernels), time.process_time() - started


if __name__ == "__main__":
    te.use_backend("simd")
    print("| Model | PyTorch's peak | Arena | Over the most alive | With `recompute` | Drift of the loss |")
    for case in (case for case in cases.CASES if case.kind == "step"):
        theirs, (_, eager), (step, losses) = (
            pytorchs_peak(case),
            train(case, lambda f: f, 100),
            train(case, te.compile, 100),
        )
        layout, thrifty = step.layout(), train(case, te.compile(recompute=True), 3)[0].layout()
        sizes = [f"{each.peak_bytes / 1e6:.1f} MB ({each.peak_bytes / theirs:.2f})" for each in (layout, thrifty)]
        slack = max(each.peak_bytes / each.lower_bound_bytes for each in (layout, thrifty))
        drift = (losses - eager).abs().max().item()
        print(f"| {case.name} | {theirs / 1e6:.1f} MB | {sizes[0]} | {slack:.3f} | {sizes[1]} | {drift:.0e} |")
    for layers in (48, 480):
        print("Planning {} layers: {:,} kernels in {:.2f} s".format(layers, *planning(layers)))
