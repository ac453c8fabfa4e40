import pytest

import tinygrad_edu as te
from oracle import cases, evaluate, torch


@cases("""
    T(1.0), T(3), T(True), T(0.5)
    T([1.0, -20.0]), T([0.5, 12.25]), T([1e-5, 1.0]), T([1e9, 1.0]), T([0.5, 2000.0])
    T([nan, inf, -inf, 1.5]), T([nan]), T([0.0, 12.5])
    T([[1, -20], [300, 4]]), T([True, False]), T([1], dtype=t.uint8), T([0.1], dtype=t.float64)
    t.zeros(0), t.zeros(0, 3), t.zeros(0, dtype=t.long)
    t.arange(8.0).view(2, 2, 2)
    t.linspace(0, 1, 20)
    T([1 + 2j, 0.5 - 1j])
    t.ones(2, requires_grad=True), nn.Parameter(t.ones(2))
    t.ones(2, 3).shape
    nn.Sequential(nn.Linear(2, 3), nn.Sequential(nn.Tanh()))
""")
def test_printing_is_pytorchs(line):
    assert repr(evaluate(te, line)) == repr(evaluate(torch, line)).replace("torch.", "te.")


def test_a_large_tensor_shows_only_its_edges():
    ours, theirs = (repr(t.arange(4000).view(40, 100)) for t in (te, torch))
    assert ours.split() == theirs.split()


def test_a_result_names_the_op_that_made_it():
    assert "grad_fn=<mul" in repr(te.ones(1, requires_grad=True) * 2).lower()


def test_a_composed_op_is_printed_under_the_name_that_was_called():
    loss = te.ones(2, 3, requires_grad=True).mean()
    assert repr(loss).endswith("grad_fn=<mean>)") and repr(loss.grad_fn) == "<div of mean>"


def test_print_options_change_the_precision():
    try:
        te.set_printoptions(precision=2, sci_mode=False)
        assert repr(te.tensor([1e-5, 3.14159])) == "tensor([0.00, 3.14])"
    finally:
        te.set_printoptions(precision=4)


@pytest.mark.gpu
def test_a_gpu_tensor_names_its_device():
    assert "device='cuda" in repr(te.ones(1, device="cuda"))


@pytest.mark.parametrize("dtype", [te.float32, te.bfloat16, te.int8])
def test_printing_a_huge_view_reads_only_what_is_shown(dtype, device):
    text = repr(te.ones(1, dtype=dtype, device=device).expand(10**6, 10**6, 10**6))
    assert text.count("1") < 300 and text.count("...") > 3
