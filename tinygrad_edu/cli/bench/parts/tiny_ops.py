"""What it costs to record and run one op on a 4 x 4 tensor."""

import timeit
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..cases import Case
from ..contestants.with_torch import torch
from ..gate import Disagreement, check
from ..record import Record
from ..timing import in_turns
from .ours import te

OPS = ["a + b", "a * b", "a * 2.0", "a.tanh()", "a.relu()", "a.sum()", "a @ b", "a.view(16)", "a.T", "a[0]"]
CALLS = 500


def measure(case: Case, rounds: int) -> Iterator[Record]:
    """`timeit` writes the op into its loop, since at this size a call around it would count."""
    torch.set_num_threads(1)
    values = np.random.default_rng(0).normal(size=(2, 4, 4)).astype(np.float32)
    scopes = {
        name: dict(zip("ab", (library.tensor(x, requires_grad=True) for x in values)))
        for name, library in (("ours", te), ("PyTorch", torch))
    }
    for op in OPS:
        ours, theirs = (eval(op, scope) for scope in scopes.values())
        check(op, ours.detach().numpy(), theirs.detach().numpy(), rtol=1e-5)
        if ours.grad_fn is None:
            raise Disagreement(f"{op} was not recorded")
        turns = {name: partial(timeit.Timer(op, globals=scope).timeit, CALLS) for name, scope in scopes.items()}
        times = in_turns(turns, rounds, CALLS)
        yield Record(case.kind, op, times, {"ratio_of_times": times["ours"]["best"] / times["PyTorch"]["best"]})
