import weakref

import pytest

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.utils.checkpoint import checkpoint, checkpoint_sequential

WAYS = {
    "whole": lambda model, x: checkpoint(model, x),
    "keyword": lambda model, x: checkpoint(model, input=x, use_reentrant=True),
    "nested": lambda model, x: checkpoint(lambda x: model[3:](checkpoint(model[:3], x)), x),
    "sequential": lambda model, x: checkpoint_sequential(model, 2, x),
}


def two_backward_passes(run, device):
    te.manual_seed(1)
    layers = [nn.Linear(3, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(8, 2), nn.Tanh()]
    model = nn.Sequential(*layers).to(device)
    loss = run(model, te.randn(5, 3, device=device)).square().sum()
    loss.backward(retain_graph=True)
    loss.backward()
    return [loss, *(p.grad for p in model.parameters()), *model.buffers(), te.rand(1)]


@pytest.mark.parametrize("run", WAYS.values(), ids=WAYS)
def test_gradients_buffers_and_the_random_stream_are_as_without_it(run, device):
    plain = two_backward_passes(lambda model, x: model(x), device)
    assert all(map(te.equal, two_backward_passes(run, device), plain))


def test_inner_values_are_freed_and_computed_once_more():
    storages = []

    def function(x):
        inner = x.exp()
        storages.append(weakref.ref(inner._storage))
        return inner.sin().cos()

    y = checkpoint(function, te.ones(1000, requires_grad=True))
    assert storages[0]() is None
    y.sum().backward()
    assert [storage() for storage in storages] == [None, None]


def test_second_derivatives_pass_through():
    x = te.randn(3, dtype=te.float64, requires_grad=True)
    assert te.autograd.gradgradcheck(lambda x: checkpoint(lambda x: x.exp().sin(), x), x)


@pytest.mark.parametrize("changed", [0, 1])
def test_an_argument_or_a_weight_that_changed_before_backward_is_refused(changed):
    x, weight = te.ones(2, requires_grad=True), te.ones(2)
    y = checkpoint(lambda x: (x + 1) * weight, x)
    (x, weight)[changed].detach().add_(1)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


def test_a_function_that_does_something_else_the_second_time_is_refused():
    ops = iter([te.exp, lambda x: x.exp().exp()])
    with pytest.raises(RuntimeError, match="other ops"):
        checkpoint(lambda x: next(ops)(x), te.tensor(1.0, requires_grad=True)).backward()
