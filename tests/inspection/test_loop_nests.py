"""`te.tiling` of a user's own function."""

import json
from xml.etree import ElementTree

import numba
import numpy as np
import pytest

import tinygrad_edu as te

WEIGHTS = np.array([0.25, 0.5, 0.25])


@numba.njit
def transpose(out, x, block):
    for top in numba.prange(len(x) // block):
        for left in range(0, x.shape[1], block):
            for i in range(top * block, (top + 1) * block):
                for j in range(left, left + block):
                    out[j, i] = x[i, j]


@numba.njit
def around(x, i):
    return np.sum(x[i - 1 : i + 2] * WEIGHTS)


@numba.njit
def stencil(x):
    smooth = np.zeros_like(x)
    for i in range(1, x.size - 1):
        smooth[i] = around(x, i)
    return smooth


def by_rows(c, a, b):
    for i, row in enumerate(a):
        for k in range(len(b)):
            c[i] += row[k] * b[k]


def accesses(nest):
    return [(nest.arrays[at].name, element, "rw"[w]) for at, element, w in zip(nest.which, nest.elements, nest.writes)]


def test_blocking_a_transpose_leaves_only_the_first_miss_of_each_line():
    out, x = np.zeros((64, 64), np.float32), np.ones((64, 64), np.float32)
    naive, blocked = (te.tiling(transpose, args=(out, x, block), cache_bytes=2560) for block in (64, 16))
    assert accesses(naive)[:4] == [("x", 0, "r"), ("out", 0, "w"), ("x", 1, "r"), ("out", 64, "w")]
    assert (naive.misses(), blocked.misses(), naive.misses(2**16)) == (4096 + 256, 512, 512) and not out.any()
    text = "".join(ElementTree.fromstring(naive.beside(blocked).to_svg()).itertext())
    assert "out[j, i] = x[i, j]4,352 miss" in text and json.dumps(naive.to_dict()) and "out" in naive.to_dot()


def test_helpers_globals_slices_and_new_arrays_are_followed():
    nest = te.tiling(stencil, args=(np.ones(5),))
    reads = [(name, at, "r") for name in ("x", "WEIGHTS") for at in range(3)]
    assert accesses(nest)[:7] == [*reads, ("smooth", 1, "w")] and len(nest.which) == 21
    assert {nest.source[line - 1].strip() for line in nest.lines} == {"smooth[i] = around(x, i)"}


def test_a_row_that_is_added_to_is_read_and_written_once():
    nest = te.tiling(by_rows, args=(np.zeros((1, 2)), te.ones(1, 1), np.ones((1, 2))))
    assert "".join(f"{name}{how} " for name, _, how in accesses(nest)) == "ar br br cr cr cw cw "


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("room", [1, 3, 8])
def test_misses_are_those_of_a_cache_that_is_played_through(order, room):
    def wander(x, places):
        for i, j in places:
            x[i, j] += 1

    x, places = np.zeros((16, 8), order=order), np.random.default_rng(0).integers(8, size=(200, 2)).tolist()
    cache, misses = [], 0
    for line in ((i * x.strides[0] + j * x.strides[1]) // 64 for i, j in places):
        misses += line not in cache
        cache = [line, *(each for each in cache if each != line)][:room]
    assert te.tiling(wander, args=(x, places)).misses(64 * room) == misses


def test_what_cannot_be_followed_names_its_line():
    def sorts(x):
        x[0] = 1
        x.sort()

    def strays(x):
        for i in range(9):
            x[i] = 0

    def endless(x):
        while x.sum():
            pass

    for function, words in [(sorts, "line 3 of sorts, `x.sort"), (strays, "line 3.*IndexError"), (endless, "300,000")]:
        with pytest.raises(ValueError, match=words):
            te.tiling(function, args=(np.ones(8 if function is strays else 9999),))
    with pytest.raises(ValueError, match="NumPy arrays"):
        te.tiling(sorts, args=([2, 1],))
    with pytest.raises(TypeError, match="args="):
        te.tiling(sorts)
