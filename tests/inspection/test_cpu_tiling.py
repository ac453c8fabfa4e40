"""The record of the CPU's rungs, against counts that can be done by hand."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.inspection.tilings import cpu
from tinygrad_edu_kernels.cpu import cache_model, ladder, machine
from tinygrad_edu_kernels.cpu.ladder import tracing


@pytest.fixture
def small_caches(monkeypatch):
    """Level 1 has 8 sets of 4 lines."""
    sizes = {"level 1 cache": (2**11, 4), "level 2 cache": (2**16, 8), "level 3 cache": (2**22, 16)}
    for module in (machine, cache_model):
        monkeypatch.setattr(module, "caches", lambda: [machine.Cache(name, *each) for name, each in sizes.items()])


@pytest.mark.parametrize("rung", ladder.RUNGS)
def test_the_trace_reads_all_of_a_and_b_and_writes_all_of_c(rung):
    (m, n, k), tiles = (71, 203, 150), {"tile_n": 80, "tile_k": 32}
    tiles = {name: size for name, size in tiles.items() if rung == "threads" or name in ladder.source_of(rung).TILES}
    sizes = tiles.values() if rung == "threads" else ladder.tile_sizes(rung, 4, **tiles)
    trace = tracing.trace(rung, cpu._plan(rung, m, n, k, tiles), m, n, k, *sizes)
    uses = [np.zeros(shape, int) for shape in ((m, k), (k, n), (m, n))]
    for buffer, writes, row, column, rows, columns in trace.accesses.tolist():
        if buffer != tracing.PANEL and writes == (buffer == tracing.C):
            assert uses[buffer][row : row + rows, column : column + columns].size == rows * columns
            uses[buffer][row : row + rows, column : column + columns] += 1
    assert all(each.min() >= 1 for each in uses)
    assert set(uses[1].flat) <= ({m} if rung in ladder.RUNGS[:3] else {1, 2})  # Two threads may each pack it.
    assert set(uses[2].flat) == {1 if rung == "naive" else -(-k // 32) if rung in ladder.RUNGS[4:] else k}


@pytest.mark.parametrize("rung", ladder.RUNGS)
def test_a_record_has_steps_on_the_rungs_own_lines_and_can_be_drawn(rung):
    tiling = te.tiling(f"cpu/{rung}", m=13, n=70, k=9)
    assert tiling.flops == 2 * 13 * 70 * 9 and tiling.speed > 0
    lines = {tiling.source[line - 1].strip() for step in tiling.steps for line in step.lines}
    assert any("+=" in line or line.startswith("microkernel(") for line in lines)
    for touch in (touch for step in tiling.steps for touch in step.touches):
        buffer = tiling.buffers[touch.buffer]
        row, column = divmod(touch.start, buffer.columns)
        assert row + touch.rows <= buffer.rows and column + touch.columns <= buffer.columns
    assert "a model of the caches" in "".join(ElementTree.fromstring(tiling.to_svg()).itertext())
    assert json.loads(json.dumps(tiling.to_dict()))["assembly"] and "digraph" in tiling.to_dot()


def test_the_assembly_shows_what_each_rung_gains():
    def lanes(rung, n=64):
        return [each.lanes for each in te.tiling(f"cpu/{rung}", m=8, n=n, k=8).assembly if each.arithmetic]

    assert set(lanes("naive")) == {1} and min(lanes("loop_order")) >= 4
    assert lanes("registers") == lanes("threads") == [machine.VECTOR_BYTES // 4] * machine.ROWS * machine.VECTORS
    assert len(lanes("registers", n=4)) == machine.ROWS  # So narrow a product runs the loop that has one vector.


def test_a_tile_moves_over_b():
    tiling = te.tiling("cpu/packed", m=5, n=40, k=20, tile_n=32, tile_k=16)
    tiles = [
        (x.row, x.column, x.rows, x.columns) for s in tiling.steps for x in s.tiles if (x.level, x.buffer) == (1, 1)
    ]
    assert list(dict.fromkeys(tiles)) == [(0, 0, 16, 32), (16, 0, 4, 32), (0, 32, 16, 8), (16, 32, 4, 8)]


def test_the_cache_model_drops_the_oldest_line_of_a_full_set(small_caches):
    def level_2_lines(count, stride):
        twice = np.array([[0, count, stride, 4]] * 2)
        return cache_model.bytes_delivered([twice])[1] // 64

    assert level_2_lines(32, 64) == 32  # They just fit, so the second pass is free.
    assert level_2_lines(40, 64) == 80
    assert level_2_lines(4, 512) == 4
    assert level_2_lines(5, 512) == 10  # Five lines want the same four places.


def test_each_rung_moves_the_bytes_that_its_idea_promises(small_caches):
    def from_level_2(rung, **tiles):
        tiling = te.tiling(f"cpu/{rung}", m=16, n=128, k=64, **tiles)
        assert tiling.memories[0].bytes_moved - 4 * (16 * 64 + 64 * 128 + 16 * 128) in (0, 4 * 16 * 16)
        return tiling.memories[2].bytes_moved

    work = 16 * 128 * 64
    assert from_level_2("naive") == pytest.approx(64 * work, rel=0.1)  # A line for each element of B.
    assert from_level_2("loop_order") == pytest.approx(4 * work, rel=0.1)  # All of B for each row.
    assert from_level_2("blocked", tile_n=16, tile_k=16) > 4 * work  # The tile's rows share one set.
    assert from_level_2("packed", tile_n=16, tile_k=16) < work


@pytest.mark.parametrize(
    ("kernel", "options", "error", "message"),
    [
        ("cpu/fast", {}, ValueError, "no kernel 'cpu/fast'.*cpu/blocked"),
        ("cpu/naive", {"m": 513}, ValueError, "at most 512"),
        ("cpu/naive", {"tile_k": 8}, TypeError, "no option 'tile_k'. It has: none"),
        ("cpu/registers", {"tile_n": 8}, TypeError, "It has: tile_k"),
        ("cpu/blocked", {"tile_k": 0}, ValueError, "tile_k must be a whole number from 1"),
        ("cpu/blocked", {"tile_n": 2}, ValueError, "tile_n must be a whole number from 32"),
        ("cpu/threads", {"tile_n": 1.5}, ValueError, "not 1.5"),
    ],
)
def test_bad_requests_say_what_is_possible(kernel, options, error, message):
    with pytest.raises(error, match=message):
        te.tiling(kernel, **options)
