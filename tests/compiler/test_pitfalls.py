"""Faults that other compilers had. Each function is called until it is replayed."""

import random
from math import inf, nan

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.compiler.compiled import MOST_KEPT
from tinygrad_edu.compiler.replay import bytes_of
from tinygrad_edu.core.storage import Storage

F, T = te.nn.functional, te.tensor


def replayed(function, *args):
    compiled = te.compile(function)
    compiled(*args), compiled(*args), compiled.layout()
    return compiled(*args)


def test_the_next_replay_leaves_a_kept_result_alone(where):
    f = te.compile(lambda x: x * 2)
    assert [y.item() for y in [f(T(v, device=where)) for v in (1.0, 2.0, 3.0, 4.0)]] == [2, 4, 6, 8]


@pytest.mark.parametrize(("steps", "right"), [(4, 0.628153), (7, None)])
def test_the_rate_is_not_frozen(where, steps, right):
    def train(wrap):
        w = T(1.0, requires_grad=True, device=where)
        o = te.optim.Adam([w], 0.2)
        s = te.optim.lr_scheduler.StepLR(o, 1, 0.5)
        f = wrap(lambda: (o.zero_grad(), (w * w).backward(), o.step()))
        [(f(), s.step()) for _ in range(steps)]
        return w.item(), f

    w, f = train(te.compile)
    assert w == pytest.approx(right or train(lambda f: f)[0], abs=1e-6) and f.layout()


def test_reordering_does_not_change_which_random_numbers_an_op_gets(where):
    def f():
        return te.rand(2, device=where), te.rand(999, device=where).sum()

    te.manual_seed(1)
    eager = [f() for _ in range(4)]
    te.manual_seed(1)
    compiled = te.compile(f)
    for a, total in eager:
        b, other = compiled()
        assert te.equal(a, b) and te.allclose(total, other)


def test_a_number_from_pythons_generator_is_an_error():
    with pytest.raises(RuntimeError, match=r"random numbers from `random`.*x \+ random.random\(\)"):
        te.compile(lambda x: x + random.random())(T(0.0))


def test_a_scatter_does_not_start_from_what_was_in_the_arena(where):
    f = te.compile(lambda x: te.autograd.grad((F.max_pool1d(x, 2).sum() + x[:, [0, 0]].sum()), x)[0])
    for _ in range(3):
        f(T([[9.0, 1.0, 8.0, 2.0]], requires_grad=True, device=where))
    replay = f._replays[0].replay
    arena = replay.backend.carve(replay.arenas[replay.device], 0, replay.nbytes)[0]
    bytes_of(Storage(arena, replay.nbytes, replay.device)).fill_(255)  # Every float is now NaN.
    assert f(T([[1.0, 9.0, 2.0, 8.0]], requires_grad=True, device=where)).tolist() == [[2, 1, 0, 1]]


def test_the_dtype_is_part_of_the_key(where):
    f = te.compile(lambda x: x.float() + 1)
    for dtype in [te.uint8, te.int32] * 3:
        assert f(T([3, 4], dtype=dtype, device=where)).tolist() == [4, 5]


def test_two_functions_of_one_name_have_their_own_kernels(where):
    x = T(2.0, device=where)
    assert (replayed(lambda x: x * 3, x).item(), replayed(lambda x: x + 3, x).item()) == (6, 5)


def test_nan_and_infinity_are_valid_constants(where):
    y = replayed(lambda x: x.masked_fill(x < 0, -inf).where(x != 0, nan), T([-1.0, 0.0, 1.0], device=where))
    np.testing.assert_equal(y.tolist(), [-inf, nan, 1])


def test_folding_hides_no_nan(where):
    results = replayed(lambda x: (x * 0, x - x), T([inf, 1.0], device=where))
    np.testing.assert_equal([y.tolist() for y in results], [[nan, 0], [nan, 0]])


def test_a_changing_number_does_not_grow_the_cache(replay_on_numpy):
    f = te.compile(lambda x, k: x * k)
    with pytest.warns(UserWarning, match="numbers among its arguments keep changing"):
        assert sum(f(T(1.0), k) for k in range(200)) == 19900
    assert [f(T(1.0), k).item() for k in range(20) for _ in range(3)] == [k for k in range(20) for _ in range(3)]
    assert len(f._waiting) <= len(f._replays) == MOST_KEPT
