import itertools
import json

import pytest

from simulated import SimulatedBackend
from tinygrad_edu.backends.cuda import planning
from tinygrad_edu.backends.numpy import NumpyBackend, view
from tinygrad_edu.cli import main
from tinygrad_edu.core import dispatch
from tinygrad_edu.core.device import CPU
from tinygrad_edu.ops.products import Matmul
from tinygrad_edu_kernels import cuda, gpu


@pytest.fixture
def plant(monkeypatch, tmp_path):
    """Registers a backend, verifies it, and gives the exit code and what failed."""

    def run(backend, *arguments):
        backend.name = "planted"
        monkeypatch.setitem(dispatch._makers, "planted", (CPU, None))
        monkeypatch.setitem(dispatch._made, "planted", backend)
        code = main(
            ["verify", *arguments, "--backends", "planted", "--dtypes", "float32", "--output", str(tmp_path / "x")]
        )
        rows = json.loads((tmp_path / "x").read_text())["rows"]
        return code, {f"{row['case']}: {failure}" for row in rows for failure in row["failures"]}

    return run


@pytest.mark.slow
def test_the_reference_backend_passes_in_every_dtype(capsys):
    assert main(["verify", "--backends", "numpy"]) == 0
    printed = capsys.readouterr().out
    assert "checks pass" in printed and "bfloat16 0.03" in printed and "numpy    attention" in printed


def with_matmul(spoil):
    class Planted(NumpyBackend):
        def matmul(self, out, a, b):
            super().matmul(out, a, b)
            spoil(view(out), view(a), view(b))

    return Planted()


def drops_the_last_k_of_odd_sizes(c, a, b):
    c -= a[..., -1:] @ b[..., -1:, :] if a.shape[-1] == 37 else 0


def is_a_little_off_with_gaps(c, a, b):
    c *= 1.0001 if min(a.strides) > a.itemsize else 1


def loses_nan(c, a, b):
    c[c != c] = 0


def changes_its_last_bit(c, a, b, calls=itertools.count()):  # noqa: B008
    c *= 1 + 2**-23 * (next(calls) % 5)


@pytest.mark.parametrize(
    ("bug", "words"),
    [
        (drops_the_last_k_of_odd_sizes, "70 x 131 x 37"),
        (is_a_little_off_with_gaps, "with gaps"),
        (loses_nan, "at extremes"),
        (changes_its_last_bit, "the same bits twice"),
    ],
)
def test_a_planted_bug_fails_for_its_own_reason(plant, bug, words):
    code, failures = plant(with_matmul(bug), "matmul")
    assert code == 1 and failures and all(words in failure for failure in failures)


def test_finite_differences_catch_a_rule_that_the_reference_shares(plant, monkeypatch):
    right = Matmul.backward
    monkeypatch.setattr(Matmul, "backward", lambda ctx, dy: right(ctx, dy * 1.01))
    code, failures = plant(NumpyBackend(), "matmul")
    assert code == 1 and failures and all("finite differences" in failure for failure in failures)


def test_a_bug_planted_in_a_cuda_kernel_is_caught(plant, monkeypatch):
    assert plant(SimulatedBackend(), "scan") == (0, set())
    read = cuda.read
    monkeypatch.setattr(cuda, "read", lambda name: read(name).replace("apart > 0; apart /= 2", "apart > 1; apart /= 2"))
    monkeypatch.setattr(planning, "plan", planning.plan.__wrapped__)  # No plan of the broken kernel is kept.
    assert plant(SimulatedBackend(), "argsort")[0] == 1


def test_what_cannot_be_checked_is_an_error_that_says_why(capsys):
    assert main(["verify", "matmull"]) == 1 and "There are: map" in capsys.readouterr().err
    assert main(["verify", "scan", "--dtypes", "bool"]) == 1 and "Nothing was checked" in capsys.readouterr().out
    if gpu.problem():
        assert main(["verify", "scan", "--backends", "cuda"]) == 1 and "CuPy" in capsys.readouterr().out
        assert main(["bench", "--device", "cuda"]) == 1 and "CuPy" in capsys.readouterr().err
    assert main(["bench", "softmax", "--device", "cuda"]) == 1 and "sweep:cumsum" in capsys.readouterr().err
