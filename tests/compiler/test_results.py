"""A compiled function hands back the very tensors that it made, and may look at them on the way."""

import gc
import queue
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.backends.numpy import NumpyBackend
from tinygrad_edu.core.listening import listeners

F = te.nn.functional
pytestmark = pytest.mark.usefixtures("replay_on_numpy")


def test_results_keep_their_graph(same):
    def program(wrap):
        w, outside = te.randn(40, requires_grad=True), te.ones(40, requires_grad=True)
        optimizer = te.optim.SGD([w], 0.1)

        @wrap
        def forward(x):
            optimizer.zero_grad()
            hidden = (w * x * shift).tanh()
            return hidden, hidden.exp().mean()

        for _ in range(5):
            shift = outside + 1
            hidden, loss = forward(te.randn(40))
            hidden.retain_grad(), hidden.register_hook(lambda grad: 3 * grad)
            (loss + w.abs().sum()).backward()
            assert [node.op for node in te.graph(loss).nodes if node.kind == "op"][-3:] == ["tanh", "exp", "mean"]
            yield from (hidden.grad, w.grad, outside.grad.clone())

    same(program)


def test_forward_runs_once_and_several_calls_can_wait_for_one_backward(same):
    def program(wrap):
        model, calls = nn.Sequential(nn.Linear(8, 40), nn.Sigmoid(), nn.Linear(40, 8), nn.Tanh()), []
        model.register_forward_hook(lambda *_: calls.append(1))
        run = wrap(model)
        for count in (1, 1, 1, 1, 3, 1, 3, 3):
            model.zero_grad()
            sum(run(te.randn(5, 8)).sum() for _ in range(count)).backward()
            yield from (model[0].weight.grad, len(calls))

    same(program)


def test_a_view_stays_a_view_and_an_argument_stays_itself(replays):
    f = te.compile(lambda x: (x[:, 1], x, (y := x + 1), y.T))
    for _ in range(4):
        column, itself, y, transposed = f(x := te.zeros(2, 2))
        column.fill_(5), transposed[0, 1].fill_(9)
        assert itself is x and x.tolist() == [[0, 5], [0, 5]] and y.tolist() == [[1, 1], [9, 1]]
    assert len(replays) == 3


def test_equal_results_and_gradients_do_not_share_their_memory():
    a, b = (te.ones(64, requires_grad=True) for _ in range(2))
    f = te.compile(lambda x: (((a + b) * x).sum().backward(), x.exp(), x.exp()))
    for _ in range(4):
        a.grad = b.grad = None
        _, first, second = f(te.zeros(64) + 1)
        first.zero_(), a._grad.zero_()
        assert second.min() > 2 and b.grad.min() == 1


def test_arguments_may_be_one_tensor_a_parameter_a_container_or_an_array(same):
    def program(wrap):
        w, kept = te.ones(2, requires_grad=True), {}
        optimizer = te.optim.SGD([w], 0.1)

        @wrap
        def f(a, b, weight, array, into):
            into["last"] = a.add_(1) * b * te.from_numpy(array)
            (weight * a).sum().backward(), optimizer.step()
            a.unsqueeze_(0)

        for call in range(8):
            x = te.ones(2)
            f(x, x if call % 4 == 3 else te.ones(2), w, np.full(2, call, np.float32), kept)
            yield from (x, kept["last"], w.clone(), x.ndim)

    same(program)


@pytest.mark.parametrize(
    "look",
    [
        lambda y: y * y.max().item(),
        lambda y: y if y.sum() > 0 else -y,
        lambda y: y[y > 0].sum(),
        lambda y: y * len(repr(y)),
        lambda y: y + y.numpy().std(),
        lambda y: te.fft.rfft(y).real.clone(),
        lambda y: te.linalg.solve(y.diag() + 9 * te.eye(4), y),
        lambda y: y[y.argmax()],
        lambda y: F.binary_cross_entropy(y.sigmoid(), te.ones(4)),
        lambda y: (te.manual_seed(3), y + te.rand(4))[1],
    ],
)
def test_it_may_look_at_values(same, look):
    def program(wrap):
        f = wrap(lambda x: look(x.tanh() * 2) + 1)
        return [f(te.randn(4)) for _ in range(12)]

    same(program)


def test_checks_and_questions_about_integers_do_not_cut_the_step(replays):
    table = nn.Embedding(9, 4)
    f = te.compile(lambda x: F.cross_entropy(table(x + te.arange(3))[: int((x >= 0).sum())] * 2, x % 4))
    [f(te.randint(5, (3,))) for _ in range(5)]
    assert len(replays) == 4 and len(set(replays)) == 1


def test_a_function_that_keeps_stopping_says_where_and_is_still_right():
    def halve(x):
        while x.abs().max() > 1e-5:
            x = x / 2
        return x

    with pytest.warns(UserWarning, match=r"rest of halve op by op.*reads a tensor's value.*while x.abs\(\)"):
        assert te.compile(halve)(te.ones(2)).tolist() == halve(te.ones(2)).tolist()


def test_what_came_before_an_exception_has_happened():
    total, kept = te.zeros(1), []

    @te.compile
    def f(x, fails):
        kept.append(total.add_(x) * 2)
        if fails:
            raise KeyError("on purpose")
        total.add_(100)

    [f(te.ones(1), False) for _ in range(3)]
    with pytest.raises(KeyError):
        f(te.ones(1), True)
    assert (total.item(), kept[-1].item(), listeners) == (304, 608, [])


def test_memory_that_numpy_shares_is_read_and_written_at_the_line(same):
    def program(wrap):
        staging, state = np.zeros(3, np.float32), te.zeros(3)
        window = state.numpy()

        @wrap
        def f(x):
            total = x
            for number in (1, 2):
                staging[:] = number + window[0]
                total = total * te.from_numpy(staging)
            state.add_(1)
            return total, float(window[0])

        for _ in range(5):
            yield from f(te.ones(3))

    same(program)


def test_backward_notices_that_numpy_has_changed_what_it_needs():
    w, array = te.ones(2, requires_grad=True), np.ones(2, np.float32)

    @te.compile
    def f(change):
        loss = (w * te.from_numpy(array)).sum()
        array[:] += change
        loss.backward()

    [f(0) for _ in range(4)]
    with pytest.raises(RuntimeError, match="such as NumPy"):
        f(1)


@pytest.mark.parametrize("cut", [lambda x, at: x[at : at + 4], lambda x, at: x[:, at], lambda x, at: x[at::40, :4].T])
@pytest.mark.parametrize("inside", [False, True])
def test_a_batch_may_lie_anywhere_in_its_dataset(same, replays, cut, inside):
    def program(wrap):
        data = te.randn(200, 200)

        def f(batch, at):
            batch = cut(data, at) if inside else batch
            return (batch[1:] * batch[:-1]).sum(), batch[1]

        f = wrap(f)
        for at in range(20):
            yield from f(None if inside else cut(data, at), at)

    same(program, at_least=19)
    assert replays[-1].nbytes < 10_000


def test_a_write_to_a_changing_view_touches_nothing_around_it(same):
    def program(wrap):
        data, f = te.zeros(6, 6), wrap(lambda column, k: column[::2].add_(k))
        for at in range(6):
            f(data[:, at], at)
        yield data

    same(program)


def test_other_threads_see_what_the_function_has_done_so_far(same):
    def program(wrap):
        state = te.zeros(2)
        with ThreadPoolExecutor(1) as other:

            @wrap
            def f(x):
                y, before = x * 2, state + 1
                seen = other.submit(lambda: (y + state.add_(1)).tolist()).result()
                state.mul_(2)
                return before, seen, other.submit(state.tolist).result()

            for _ in range(5):
                yield from f(te.randn(2))

    same(program)


def test_threads_that_run_compiled_backward_lose_no_gradient():
    w = te.zeros(64, requires_grad=True)
    step = te.compile(lambda x: (w * x).sum().backward())
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: step(te.ones(64)), range(300)))
    assert w.grad.tolist() == [300] * 64


def test_a_graph_can_be_handed_to_another_thread():
    w, losses = te.ones(64, requires_grad=True), queue.Queue(2)
    forward = te.compile(lambda x: (w * x).exp().sum())
    worker = threading.Thread(target=lambda: [loss.backward() for loss in iter(losses.get, None)])
    worker.start()
    for call in range(100):
        losses.put(forward(te.full((64,), call % 2 * 1.0)))
    losses.put(None), worker.join()
    assert te.allclose(w.grad, te.full((64,), 50 * np.e))


def test_arguments_and_results_are_not_kept_alive():
    layer = nn.Linear(64, 64)
    f = te.compile(lambda x: layer(x).relu())
    for _ in range(4):
        y = f(x := te.ones(8, 64))
        y.sum().backward()
        watched = [weakref.ref(each._storage) for each in (x, y)]
        del x, y
    gc.collect()
    assert [each() for each in watched] == [None, None]


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="Windows cannot send Ctrl-C to one thread")
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_lets_the_kernels_finish_unless_it_is_pressed_twice(monkeypatch, presses):
    kept, multiply = [], NumpyBackend.matmul

    def interrupted(*args):
        for _ in range(presses):
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
            time.sleep(0.01)
        multiply(*args)

    monkeypatch.setattr(NumpyBackend, "matmul", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            te.compile(lambda x: kept.append(x @ x + 1))(te.eye(2))
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    if presses == 1:
        assert kept[0].tolist() == [[2, 1], [1, 2]]
    else:
        with pytest.raises(RuntimeError, match=r"never computed.*KeyboardInterrupt"):
            kept[0].tolist()
