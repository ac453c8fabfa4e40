"""What it costs to record and run one op on a 4 x 4 tensor, as a ratio to PyTorch in the same run."""

import timeit
from typing import Any

import numpy as np
import torch

import tinygrad_edu as te

OPS = ["a + b", "a * b", "a * 2.0", "a.tanh()", "a.relu()", "a.sum()", "a @ b", "a.view(16)", "a.T", "a[0]"]
ROUNDS, CALLS = 60, 500


def main() -> None:
    torch.set_num_threads(1)
    values = np.random.default_rng(0).normal(size=(2, 4, 4)).astype(np.float32)
    libraries: list[Any] = [te, torch]
    scopes = [dict(zip("ab", (each.tensor(x, requires_grad=True) for x in values))) for each in libraries]
    print("| Op | Ours, µs | PyTorch, µs | Ratio |\n|---|---|---|---|")
    for op in OPS:
        ours, theirs = (eval(op, scope) for scope in scopes)
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), rtol=1e-5)
        assert ours.grad_fn is not None
        # The two take turns, and each keeps its best round, so that a busy moment favours neither.
        timers = [timeit.Timer(op, globals=scope) for scope in scopes]
        best = np.min([[timer.timeit(CALLS) for timer in timers] for _ in range(ROUNDS)], axis=0) / CALLS * 1e6
        print(f"| `{op}` | {best[0]:.1f} | {best[1]:.1f} | {best[0] / best[1]:.1f} |")


if __name__ == "__main__":
    main()
