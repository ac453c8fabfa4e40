"""With `frozen=True` the Python runs only until two calls agree."""

import pytest

import tinygrad_edu as te
from tinygrad_edu import nn

F = te.nn.functional
pytestmark = pytest.mark.usefixtures("replay_on_numpy")


def test_the_python_stops_running_until_an_argument_is_of_another_kind():
    ran, gain = [], [2]
    f = te.compile(lambda x, power: ran.append(1) or x**power * gain[0], frozen=True)
    assert [f(te.tensor(float(x)), 2).item() for x in range(5)] == [0, 2, 8, 18, 32] and len(ran) == 2
    gain[0] = 3
    assert f(te.tensor(1.0), 2).item() == 2 and len(ran) == 2
    assert f(te.tensor(2.0), 3).item() == 24 and f(te.ones(2), 2).tolist() == [3, 3] and len(ran) == 4


def test_a_whole_step_is_skipped_once_its_state_has_been_made():
    layer, ran = nn.Linear(3, 3), []
    optimizer = te.optim.Adam(layer.parameters())

    @te.compile(frozen=True)
    def step(x, y):
        ran.append(1), optimizer.zero_grad()
        (loss := F.cross_entropy(layer(x), y)).backward()
        optimizer.step()
        return loss

    losses = [step(te.eye(3), te.arange(3)).item() for _ in range(9)]
    assert len(ran) == 3 and losses == sorted(losses, reverse=True) and len(step._plans.replays) == 1
    before = layer.weight.clone()
    with pytest.raises(IndexError, match="cross_entropy"):
        step(te.eye(3), te.arange(3) + 1)
    assert te.equal(layer.weight, before) and step(te.eye(3), te.arange(3)) < losses[-1]


def test_a_module_follows_its_mode(same):
    def program(wrap):
        model = wrap(nn.Sequential(nn.BatchNorm1d(3), nn.Dropout()))
        with te.no_grad():
            return [model.train(call % 8 < 4)(te.randn(4, 3)) for call in range(16)]

    same(program, frozen=True)


def test_an_argument_may_be_written_or_be_a_tensor_that_it_also_reaches(same):
    def program(wrap):
        w = te.randn(3)
        f = wrap(lambda x, into: into.add_(x * w).sum())
        return [(f(x, into := te.ones(3)), into)[at] for x in (w, w, w, te.ones(3)) for at in (0, 1)]

    same(program, frozen=True)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, r"reads a tensor's value in Python.*x.sum\(\) > 0.*te.where"),
        (lambda x: x[x > 0], r"reads a tensor's value.*x\[x > 0\]"),
        (lambda x: x.numpy().sum(), r"x.numpy\(\)"),
        (lambda x: te.fft.fft(x), r"te.fft.fft"),
    ],
)
def test_looking_at_a_value_is_refused_with_its_line(function, message):
    with pytest.raises(RuntimeError, match=f"frozen=True.*{message}"):
        te.compile(function, frozen=True)(te.ones(2))
    assert (te.ones(2) * 2).tolist() == [2, 2]


def test_values_that_depend_on_no_tensor_may_be_read():
    f = te.compile(lambda x: x[: int(te.arange(3.0).sum())] * 2, frozen=True)
    assert [f(te.ones(5)).tolist() for _ in range(3)] == [[2, 2, 2]] * 3 and f.layout()
