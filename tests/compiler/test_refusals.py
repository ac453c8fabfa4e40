"""What a replay could not repeat is an error that names the line."""

import itertools
import time

import numpy as np
import pytest

import tinygrad_edu as te

pytestmark = pytest.mark.usefixtures("replay_on_numpy")
counter, history, calls, generator = itertools.count(), [], 0, np.random.default_rng()
rates = (0.1 if at < 50 else 0.01 for at in range(100))
stale = te.ones(2, requires_grad=True) * 2


def branches(x):
    if x.sum() > 0:
        return x
    return -x


def counts(x):
    global calls
    calls += 1
    return x


class Remembers(te.nn.Module):
    def forward(self, x):
        self.last = x * 2
        return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (branches, r"reads a tensor's value in Python.*if x.sum\(\) > 0:.*te.where"),
        (lambda x: x * x.max().item(), r"reads a tensor's value.*\.item\(\)"),
        (lambda x: x[x > 0], r"reads a tensor's value.*x\[x > 0\]"),
        (lambda x: x.numpy().sum(), r"another library.*x.numpy\(\)"),
        (lambda x: te.fft.fft(x), r"another library.*te.fft.fft"),
        (lambda x: x + time.perf_counter_ns(), r"other numbers.*perf_counter"),
        (lambda x: x + te.tensor([time.perf_counter_ns()]), r"other numbers.*perf_counter"),
        (lambda x: x if next(counter) % 50 else -x, r"changes `counter` in every call.*next\(counter\)"),
        (lambda x: x * next(rates), r"changes `rates` in every call"),
        (lambda x: x.unsqueeze_(0), r"a tensor's shape or strides.*unsqueeze_"),
        (lambda x: history.append(x * 2), r"changes `history.*history.append"),
        (counts, r"changes `calls` in every call.*calls \+= 1"),
        (Remembers(), r"changes `last` in every call.*self.last = x \* 2"),
        (lambda x: x if generator.random() < 2 else -x, r"random numbers from `generator`"),
        (lambda x: x if np.random.rand() < 2 else -x, r"random numbers from `np.random`"),
        (lambda x: te.manual_seed(0) and x, r"sets a seed.*manual_seed"),
        (lambda x: x * stale, r"graph was recorded outside.*stale = "),
    ],
)
def test_it_is_refused(function, message):
    compiled = te.compile(function)
    with pytest.raises(RuntimeError, match=message):
        for _ in range(8):
            compiled(te.ones(2))
    assert (te.ones(2) * 2).tolist() == [2, 2]  # The engine is as it was.


def test_a_change_to_a_container_among_the_arguments_is_not_lost():
    with pytest.raises(RuntimeError, match="changes a list, dict or dataclass among its arguments"):
        te.compile(lambda x, cache: cache.update(last=x * 2))(te.ones(2), {})


def test_a_parameter_among_the_arguments_is_not_silently_left_untrained():
    weight = te.ones(2, requires_grad=True)
    optimizer = te.optim.SGD([weight], 0.1)
    with pytest.raises(RuntimeError, match="Do not pass parameters as arguments"):
        te.compile(lambda w: (w.sum().backward(), optimizer.step()))(weight)


def test_values_that_depend_on_no_input_may_be_read():
    f = te.compile(lambda x: x[: int(te.arange(3).sum())] * 2)
    assert [f(te.ones(5)).tolist() for _ in range(3)] == [[2, 2, 2]] * 3 and f.layout()


def test_a_write_to_memory_that_is_reached_twice_is_refused():
    x, f = te.ones(2), te.compile(lambda a, b: a.add_(1) * b)
    for _ in range(3):
        f(te.ones(2), te.ones(2))
    with pytest.raises(RuntimeError, match="both as an argument and in another way"):
        f(x, x)
    assert x.tolist() == [1, 1]


def test_backward_outside_refuses_a_model_that_has_changed_its_mode():
    model = te.compile(te.nn.Sequential(te.nn.Linear(2, 2), te.nn.Dropout()))
    y = model(te.ones(2)).sum()
    model.eval()
    with pytest.raises(RuntimeError, match="training` has changed"):
        y.backward()


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: te.compile(abs)(np.ones(2)), TypeError, "te.from_numpy"),
        (lambda: te.compile(lambda: object())(), TypeError, "returned a"),
        (lambda: te.compile(3), TypeError, "a function or a module"),
        (lambda: te.compile(abs, mode="max-autotune"), NotImplementedError, "`mode` is not supported"),
        (lambda: te.compile(abs, fusion=False), TypeError, "It takes: simplify, fuse"),
        (lambda: te.compile(abs).graph(), RuntimeError, "has not been compiled yet"),
    ],
)
def test_a_wrong_call_says_what_to_do(action, error, message):
    with pytest.raises(error, match=message):
        action()
