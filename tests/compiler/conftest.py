import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.compiler import target
from tinygrad_edu.compiler.runtime.replay import Replay
from tinygrad_edu.core import dispatch


@pytest.fixture
def replay_on_numpy(monkeypatch):
    """For tests of what is replayed and not of how: nothing has to be compiled to machine code."""
    monkeypatch.setattr(target, "replaying_backend", lambda device: dispatch.load("numpy"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def where(request):
    return request.param


@pytest.fixture
def replays(monkeypatch):
    """Gains an item whenever a plan is replayed."""
    seen, run = [], Replay.__call__
    monkeypatch.setattr(Replay, "__call__", lambda replay, piece: seen.append(replay) or run(replay, piece))
    return seen


@pytest.fixture
def same(replays):
    """Runs a program with and without compiling. It is given what to wrap functions in, and yields what it sees."""

    def compare(program, at_least=2, **options):
        def compile(function, **more):
            return te.compile(function, **options, **more)

        seen = []
        for wrap in (lambda f, **options: f, compile):
            te.manual_seed(0)
            kept = list(program(wrap))  # Read at the end, so that a result which is overwritten shows.
            seen.append([x.numpy(force=True) if te.is_tensor(x) else x for x in kept])
        assert len(replays) >= at_least and len(seen[0]) == len(seen[1]) > 0
        for eager, compiled in zip(*seen):
            np.testing.assert_allclose(compiled, eager, rtol=2e-4, atol=2e-5)

    return compare
