import numpy as np
import pytest

from oracle import assert_agrees, assert_both_refuse, cases, normal

ARRAYS = {"x": normal(3, 4, 5), "v": normal(), "i": np.array([2, 0]), "m": normal(3, 4) > 0}

KEYS = cases("""
    1
    -1, 2, -3
    ...
    None, ..., None
    1:, ::2, -2:
    5:, 2:1
    ()
    i
    i.int(), None
    i - 3, i
    :, i
    ..., i
    i, :, i
    1, :, i
    i, 1
    :, i[:, None], i
    None, i, ..., i
    [0, 2], [1, 3]
    []
    range(2), range(2)
    np.array([1, 0]), np.int64(2)
    i[0]
    i[1]:i[0]
    m
    m, 1:3
    m, 2
    :, m[0]
    m[:, 0], ..., i[:1]
    x > 0
    x > 9
    [True, False, True]
    True
    False
    0, True
""")


@KEYS
def test_reading(line):
    assert_agrees(f"x[{line}]", **ARRAYS)


@KEYS
@pytest.mark.parametrize("grad", [True, False])
def test_assigning(line, grad):
    for statement in (f"y[{line}] = 7", f"y[{line}] = v", f"y[{line}] = x[{line}] ** 2", f"y[{line}] *= v"):
        assert_agrees(f"y = x * 1; {statement}; y", grad=grad, **ARRAYS)


@cases("""
    x[[2, 0, 2, 2]], x[m], x[:, i, 1:]
    y = x.clone(); y[m] = v; y[:, i] += 1; y
    x.index_put((i * 0,), v, accumulate=True), x.index_add(1, i, x[:, :2])
    y = x.new_zeros(4, 3); y.T[i] = x[0, :, 0]; y
""")
def test_every_backend_gathers_and_scatters(line, device):
    assert_agrees(line, device, **ARRAYS)


@cases("""
    y = t.arange(5); y[1:] = y[:-1].clone(); y
    y = t.arange(5); y[0] = 2.7; y[i + 1] = -1.5; y
    y = t.zeros(3, dtype=t.bool); y[1] = 5; y
    y = t.zeros(2, 3); y[0] = t.ones(1, 1, 3); y
    y = t.zeros(3); y[i * 0] += 1; y
    y = t.zeros(3); z = y[i]; z += 1; y
    y = t.zeros(3); y[1] = np.float64(2); y
    [1, 2, 3][i[0]], list(x[0]), 2 in i
""")
def test_assignment_converts_and_only_basic_keys_give_views(line):
    assert_agrees(line, **ARRAYS)


@cases("""
    x[3]
    x[0, 0, 0, 0]
    x[i + 1]
    x[i - 4]
    x[i.float()]
    x[1.0]
    x[m.T]
    x[i, [0, 1, 2]]
    x[::-1]
    v[0]
    x[0] = 1; x
    y = x * 1; y[i] = t.ones(3); y
    y = t.zeros(1).expand(3); y += 1; y
""")
def test_bad_keys_and_values_are_errors(line):
    assert_both_refuse(line, **ARRAYS)
