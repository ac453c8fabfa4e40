import gc
import io
import pdb
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tinygrad_edu as te
from tinygrad_edu.ops.arithmetic import Mul


@pytest.fixture
def leaf(device):
    return lambda values: te.tensor(values, requires_grad=True, device=device)


def test_broadcast_and_strided_gradients(leaf):
    a, b = leaf([[1.0], [2.0]]), leaf([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    (a * b.T)[:, ::2].sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([[6], [8]], [[1, 2], [0, 0], [1, 2]])


def test_leaves_add_up_and_share_no_memory(leaf):
    a, b = leaf([1.0]), leaf([1.0])
    (a + b).backward()
    (a * 3).backward()
    assert (a.grad.item(), b.grad.item()) == (4, 1)


def test_no_grad_and_detach_cut_the_graph(leaf):
    x = leaf(3.0)
    with te.no_grad():
        constant = x * 2
    (x * constant * x.detach()).backward()
    assert (constant.requires_grad, x.grad.item()) == (False, 18)


def test_a_generator_under_no_grad_does_not_leave_it_on():
    @te.no_grad()
    def modes():
        yield te.is_grad_enabled()
        yield te.is_grad_enabled()

    assert [(inside, te.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2


def test_a_hook_sees_the_whole_gradient_once_and_may_replace_it(leaf):
    x, seen = leaf(2.0), []
    h = x * 1
    h.register_hook(lambda grad: seen.append(grad.item()) or grad * 10)
    h.register_hook(lambda grad: grad * 0).remove()
    h.retain_grad()
    (h * h + h).backward()
    assert (seen, h.grad.item(), x.grad.item()) == ([5], 50, 50)


def test_a_second_backward_says_what_to_do(leaf):
    y = leaf(2.0).exp()
    y.backward()
    with pytest.raises(RuntimeError, match="exp.*retain_graph=True"):
        y.backward()


def test_higher_derivatives(leaf):
    x = leaf(0.5)
    y, found = x.sin() * x.exp(), []
    for _ in range(4):
        (y,) = te.autograd.grad(y, x, create_graph=True)
        found.append(y)
    assert found[-1].item() == pytest.approx(-4 * (x.sin() * x.exp()).item(), rel=1e-5)
    assert x.grad is None


def test_grad_reports_an_unused_input(leaf):
    x, unused = leaf(1.0), leaf(1.0)
    with pytest.raises(RuntimeError, match="Input 1 was not used"):
        te.autograd.grad(x * 2, [x, unused])
    assert te.autograd.grad(x * 2, [x, unused], allow_unused=True)[1] is None


def test_backward_needs_one_number_and_a_graph():
    with pytest.raises(RuntimeError, match=r"\.sum\(\)"):
        (te.ones(2, requires_grad=True) * 2).backward()
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        te.ones(()).backward()


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_saved_values_and_gradients_are_freed_as_backward_passes(no_collector):
    x = te.ones(1000, requires_grad=True)
    y, values, grads, alive = x, [], [], []

    def note(grad):
        alive.append([sum(each() is not None for each in kind) for kind in (values, grads)])
        grads.append(weakref.ref(grad._storage))

    for _ in range(6):
        y = y.tanh()
        y.register_hook(note)
        values.append(weakref.ref(y._storage))
    loss = y.sum()
    del y
    loss.backward()
    assert [count for count, _ in alive] == [6, 5, 4, 3, 2, 1]
    assert max(count for _, count in alive) <= 1


@pytest.mark.parametrize("backward", [True, False])
@pytest.mark.parametrize("link", [lambda y: y + 1, te.relu], ids=["saves nothing", "saves its result"])
def test_a_chain_of_100_000_ops_runs_and_is_freed(no_collector, link, backward):
    x = te.tensor(1.0, requires_grad=True)
    y = link(x)
    first = weakref.ref(y.grad_fn)
    for _ in range(100_000):
        y = link(y)
    if backward:
        y.backward()
        assert x.grad.item() == 1
    del y
    assert first() is None


def test_pdb_stops_in_a_gradient_with_readable_frames():
    screen, tracer = io.StringIO(), sys.gettrace()
    debugger = pdb.Pdb(stdin=io.StringIO("break Mul.backward\ncontinue\np dy\nwhere\ncontinue\n"), stdout=screen)
    debugger.use_rawinput = False
    loss = te.tensor(2.0, requires_grad=True) * 3
    try:
        debugger.run("loss.backward()", {"loss": loss, "Mul": Mul})
    finally:
        debugger.clear_all_breaks()
        sys.settrace(tracer)
    text = screen.getvalue()
    assert "tensor(1.)" in text and "a, b = ctx.saved_tensors" in text
    assert "<lambda>" not in text.partition("<string>")[2].rpartition("<string>")[2]


def test_threads_that_run_backward_at_once_lose_no_gradient():
    weight = te.ones(500_000, requires_grad=True)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: (weight * 1).sum().backward(), range(600)))
    assert weight.grad.min().item() == 600
