"""Counts are checked by hand. Times are only checked for their order."""

import json
from xml.etree import ElementTree

import pytest

import tinygrad_edu as te
from tinygrad_edu.core.dispatch import Backend, backends
from tinygrad_edu.records.profile import OpTotal
from tinygrad_edu.records.roofline import Roof, Roofline

F = te.nn.functional


def totals(run):
    return {op.name: (op.kernels, op.flops, op.nbytes) for op in run.record.ops}


def texts(record):
    return list(ElementTree.fromstring(record.to_svg()).itertext())


def test_it_counts_flops_and_least_bytes_by_op(device):
    a, b, row = (te.ones(shape, device=device) for shape in ((5, 7), (7, 3), (7,)))
    with te.profile() as run:
        a @ b, a + row, a.sum(0)
    assert totals(run) == {
        "matmul": (1, 2 * 5 * 7 * 3, 4 * (35 + 21 + 15)),
        "add": (1, 35, 4 * (35 + 7 + 35)),
        "sum": (1, 35, 4 * (35 + 7)),
    }
    assert [(event.shapes, event.device) for event in run.record.events][0] == ("5×7, 7×3 → 5×3", device)


def test_overlapping_windows_count_their_bytes_once():
    x, weight = te.ones(2, 3, 8, 8), te.ones(4, 3, 3, 3)
    with te.use_backend("simd"), te.profile() as run:
        F.conv2d(x, weight)
    assert totals(run) == {"conv2d": (1, 2 * (2 * 4 * 36) * 27, 4 * (x.numel() + weight.numel() + 2 * 4 * 36))}


def test_a_step_is_split_into_the_users_ops_their_gradients_and_the_optimizer():
    model, x = te.nn.Sequential(te.nn.Linear(4, 8), te.nn.GELU()), te.ones(2, 4)
    optimizer = te.optim.SGD(model.parameters())
    with te.profile() as run:
        model(x).sum().backward()
        optimizer.step()
    assert {"linear", "gelu", "sum", "linear backward", "gelu backward", "SGD"} <= set(totals(run))
    assert not {"matmul", "mul", "add"} & set(totals(run))
    assert "linear backward" in repr(run) and "Python between kernels" in texts(run.record)
    assert "digraph" in run.record.to_dot()


def test_a_compiled_step_shows_its_kernels_and_gives_the_same_result():
    function, x = te.compile(lambda x: (x @ x).relu().sum(0)), te.randn(9, 9)
    with te.profile():  # Capturing under the profiler does no harm.
        wanted = [function(x) for _ in range(4)][0]
    with te.profile() as run:
        found = function(x)
    assert te.allclose(found, wanted, atol=1e-5)
    assert [event.flops >= 2 * 9**3 for event in run.record.events if event.primitive == "matmul"] == [True]
    assert any("relu" in name for name in totals(run))


def test_it_follows_a_change_of_backend_and_leaves_nothing_behind():
    x = te.ones(3, 3)
    with pytest.raises(ZeroDivisionError), te.profile() as run:
        with te.use_backend("simd"):
            x @ x
        x @ x
        raise ZeroDivisionError
    x @ x
    assert totals(run)["matmul"][0] == 2
    assert all(isinstance(backend, Backend) for backend in backends.values())


def test_the_chrome_trace_has_every_kernel_in_order(tmp_path):
    x = te.ones(4, 4)
    with te.profile() as run:
        (x @ x).exp()
    run.export_chrome_trace(tmp_path / "trace.json")
    first, second = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert (first["name"], first["ph"], first["args"]["flops"], second["name"]) == ("matmul", "X", 128, "exp")
    assert 0 <= first["ts"] <= first["ts"] + first["dur"] <= second["ts"] <= run.record.seconds * 1e6


def test_the_roofline_has_the_ops_that_compute_under_measured_roofs(device):
    x = te.ones(20, 20, device=device)
    with te.profile() as run:
        (x @ x).clone()
    roofline = run.roofline()
    assert [op.name for op in roofline.ops] == ["matmul"] and "matmul" in texts(roofline)
    assert roofline.limit(roofline.ridge / 2) == pytest.approx(roofline.peak.rate / 2)


def test_an_op_on_the_roof_is_drawn_on_it():
    ops = OpTotal("a<b & c", 1, 1.0, 10**11, 10**10), OpTotal("slow", 1, 1.0, 10**9, 10**10)
    roofline = Roofline(ops, "A machine", Roof("peak", 1e11), (Roof("memory", 1e10),))
    picture = ElementTree.fromstring(roofline.to_svg())
    dot = next(each for each in picture if each.tag.endswith("circle"))
    (roof,) = (each.get("d") for each in picture if each.get("stroke-width") == "1.8" and each.get("d").count("L") == 2)
    assert f"L{dot.get('cx')} {dot.get('cy')}L" in roof and "a<b & c" in texts(roofline)
    assert "slow: 1 GFLOP/s at 0.1 FLOPs a byte, 100% of the roof of memory" in repr(roofline)
    assert "digraph" in roofline.to_dot()


def test_misuse_is_explained():
    with te.profile() as run:
        with pytest.raises(RuntimeError, match="already on"), run:
            pass
        with pytest.raises(RuntimeError, match="ready after the block"):
            run.roofline()
    assert "0 kernels" in repr(run) and texts(run.record)
    with pytest.raises(RuntimeError, match="has no kernel"):
        run.roofline()
