"""The arena of each reference model beside PyTorch's peak, how far 100 steps drift from eager, and planning time."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any

from ....compiler.passes.order import Options, run_passes
from ....compiler.passes.plan import plan
from ....training.models import GPT
from .. import networks
from ..cases import ADAMW, Case, model
from ..contestants.with_torch import F, torch
from ..record import Record
from .ours import te


def _step(library: Any, network: Callable[..., Any], parameters: Any) -> Callable[..., Any]:
    def forward(x: Any, labels: Any) -> tuple[Any]:
        return (library.nn.functional.cross_entropy(network(x).flatten(0, -2), labels),)

    return networks.training_step(library.optim.AdamW(parameters, **ADAMW), forward)


def _pytorchs_peak(case: Case) -> int:
    """The most that its allocator had out during a step, above the parameters and the optimizer's state."""
    arrays = {name: torch.tensor(array) for name, array in case.inputs().items()}
    x, labels = arrays.pop("x")[0], arrays.pop("labels")[0]
    weights = [weight.requires_grad_() for weight in arrays.values()]
    step = _step(torch, partial(getattr(networks, case.function), F, arrays), weights)
    step(x, labels)
    for weight in weights:
        weight.grad = None
    with torch.profiler.profile(profile_memory=True) as profile:
        step(x, labels)
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))


def _train(case: Case, wrap: Callable[..., Any], steps: int) -> tuple[Any, Any]:
    network, arrays = model(case), case.inputs()
    step = wrap(_step(te, network, network.parameters()))
    x, labels = te.tensor(arrays["x"]), te.tensor(arrays["labels"])
    return step, te.stack([step(x[at % len(x)], labels[at % len(x)]) for at in range(steps)])


def measure(case: Case, rounds: int) -> Iterator[Record]:
    te.use_backend("simd")
    peak, (_, eager), (step, losses) = (
        _pytorchs_peak(case),
        _train(case, lambda f: f, 100),
        _train(case, te.compile, 100),
    )
    layouts = {"arena": step.layout(), "recompute": _train(case, te.compile(recompute=True), 3)[0].layout()}
    figures: dict[str, float] = {"peak_of_PyTorch_bytes": peak}
    for name, layout in layouts.items():
        figures |= {f"{name}_bytes": layout.peak_bytes, f"{name}_over_that": layout.peak_bytes / peak}
    figures["over_the_most_alive"] = max(each.peak_bytes / each.lower_bound_bytes for each in layouts.values())
    yield Record(case.kind, case.name, figures=figures | {"drift_of_the_loss": (losses - eager).abs().max().item()})


def planning(case: Case, rounds: int) -> Iterator[Record]:
    """The number of captured kernels, and the processor's time for all passes on them."""
    te.use_backend("simd")
    network, tokens = GPT(65, 8, 32, *case.sizes), te.zeros(2, 8, dtype=te.int64)
    step = te.compile(_step(te, network, network.parameters()))
    for _ in range(3):
        step(tokens, tokens.flatten())
    captured, started = step._plans.shown.stages["capture"], time.process_time()
    plan(run_passes(captured, Options(), te.device("cpu"))["schedule"], True)
    seconds = time.process_time() - started
    yield Record(case.kind, case.name, figures={"kernels": len(captured.kernels), "all_passes_seconds": seconds})
