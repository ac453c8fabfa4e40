"""Every matmul kernel of the CPU, against NumPy in float64."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.core import dispatch
from tinygrad_edu_kernels.cpu import ladder, machine

F = te.nn.functional


def assert_product(a, b):
    wanted = a.numpy().astype(np.float64) @ b.numpy().astype(np.float64)
    np.testing.assert_allclose((a @ b).numpy(), wanted, atol=2e-5 * a.shape[-1] ** 0.5)


@pytest.mark.parametrize("rung", ladder.RUNGS)
def test_a_rung_multiplies_any_layout_with_remainders(rung):
    with te.use_rung(f"cpu/{rung}"):
        assert_product(te.randn(139, 601), te.randn(601, 277))
        assert_product(te.randn(35, 13).T, te.randn(9, 70)[:, ::2].T)
        assert_product(te.randn(3, 1, 7, 5), te.randn(2, 5, 18)[..., 1:])
        assert_product(te.randn(1, 1), te.randn(1, 1))


@pytest.mark.parametrize("rung", ladder.RUNGS)
def test_a_model_gets_the_same_gradients_on_a_rung(rung):
    x, weight = te.randn(2, 3, 7, 6, requires_grad=True), te.randn(4, 3, 3, 3, requires_grad=True)
    wanted = te.autograd.grad(F.conv2d(x, weight, padding=1).square().sum(), (x, weight))
    with te.use_rung(f"cpu/{rung}"):
        found = te.autograd.grad(F.conv2d(x, weight, padding=1).square().sum(), (x, weight))
    assert all(te.allclose(*pair, rtol=1e-4, atol=1e-3) for pair in zip(found, wanted))


def test_use_rung_switches_the_kernel_and_switches_back(monkeypatch):
    built, plan = [], ladder.plan
    monkeypatch.setattr(ladder, "plan", lambda rung, *args: built.append(rung) or plan(rung, *args))
    with te.use_rung("cpu/blocked"):
        te.ones(41, 43) @ te.ones(43, 47)
    assert built == ["blocked"]
    assert (dispatch.backends[te.device("cpu")].name, dispatch.load("simd").rung) == ("numpy", "threads")
    with pytest.raises(ValueError, match="no rung 'naive'.*cpu/naive"):
        te.use_rung("naive")


@pytest.mark.parametrize("threads", [1, 2])
def test_small_and_skinny_shapes_in_every_order(threads, monkeypatch):
    """These sizes lie on both sides of each choice between the packed, the unpacked and the vector kernel."""
    monkeypatch.setattr("tinygrad_edu_kernels.cpu.driver._threads", min(threads, te.get_num_threads()))
    random = np.random.default_rng(0)
    with te.use_backend("simd"):
        for m, n, k in random.choice([1, 1, 2, 4, 5, 12, 16, 33, 64, 129, 700, 2100], (150, 3)).tolist():
            if m * n * k < 10**8:
                a = te.randn(m, k) if random.random() < 0.5 else te.randn(k, m).T
                b = te.randn(k, n + 1)[:, 1:] if random.random() < 0.5 else te.randn(n, k).T
                assert_product(a, b)
        assert_product(te.randn(2, 3, 203), te.randn(2, 203, 1100))
        assert_product(te.randn(3, 1, 200), te.randn(3, 200, 1100))
        assert_product(te.randn(3, 300, 200), te.randn(200, 1).expand(3, 200, 1))


@pytest.mark.parametrize("shapes", [((140, 70), (70, 90)), ((9, 70), (70, 90)), ((1, 300), (300, 90))])
def test_nan_and_infinity_reach_only_their_own_rows_and_columns(shapes):
    a, b = (te.rand(shape) + 1 for shape in shapes)
    b[3, 5], b[-1, -1], b[0, 20], a[-1, 0] = te.nan, te.inf, te.inf, 0
    with te.use_backend("simd"), np.errstate(invalid="ignore"):
        np.testing.assert_allclose((a @ b).numpy(), a.numpy() @ b.numpy(), rtol=1e-5)


@pytest.mark.parametrize(("m", "n", "k"), [(140, 70, 600), (9, 70, 33), (3, 2100, 60), (1, 5000, 9), (700, 1, 40)])
def test_a_compiled_epilogue_finishes_every_element_once_whatever_the_kernel(m, n, k, monkeypatch):
    a, b, bias = te.randn(m, k), te.randn(k, n), te.randn(n)
    function, wanted = te.compile(lambda a, b, bias: (a @ b + bias).relu()), (a @ b + bias).relu()
    for _ in range(3):
        function(a, b, bias)
    for rung, threads in (("threads", te.get_num_threads()), ("threads", 1), ("registers", 1)):  # All after compiling.
        monkeypatch.setattr("tinygrad_edu_kernels.cpu.driver._threads", threads)
        with te.use_rung(f"cpu/{rung}"):
            assert te.allclose(function(a, b, bias), wanted, atol=1e-3)


def test_convolution_calls_no_blas_and_copies_no_windows(monkeypatch):
    x, weight = te.randn(4, 8, 30, 30, requires_grad=True), te.randn(8, 8, 3, 3, requires_grad=True)
    simd, sizes = dispatch.load("simd"), []
    new = simd.new
    monkeypatch.setattr(simd, "new", lambda layout, dtype: sizes.append(np.prod(layout.shape)) or new(layout, dtype))
    for name in ("matmul", "dot", "einsum", "tensordot"):
        monkeypatch.setattr(np, name, None)
    with te.use_backend("simd"):
        F.conv2d(x, weight, padding=1).sum().backward()
    assert max(sizes) == 4 * 8 * 32 * 32  # The padded input. Its windows would be nine times as large.


def run(program, **variables):
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


ON_AVX2 = """
import numpy as np, tinygrad_edu as te
from tinygrad_edu_kernels.cpu import machine
assert machine.INSTRUCTIONS == "AVX2"
x, weight = te.randn(32, 8, 30, 30), te.randn(5, 8, 3, 3)
def results():
    te.manual_seed(0)
    sizes = (139, 601, 277), (9, 70, 93), (1, 300, 99)
    pooled = te.nn.functional.max_pool2d(te.nn.functional.conv2d(x, weight), 2)
    return [pooled.tanh(), *(te.randn(m, k) @ te.randn(k, n) for m, k, n in sizes)]
wanted = results()
te.use_backend("simd")
for found, right in zip(results(), wanted):
    np.testing.assert_allclose(found.numpy(), right.numpy(), atol=1e-3)
print(*(each.text for each in te.tiling("cpu/threads", m=12, n=16, k=8).assembly), sep="\\n")
"""


@pytest.mark.skipif("avx2" not in machine.cpu_features(), reason="This CPU has no AVX2")
def test_avx2_runs_with_its_tile_in_registers():
    loop = run(ON_AVX2, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma").splitlines()
    multiply_adds = [line for line in loop if "vfmadd" in line]
    assert len(multiply_adds) == 6 * 2 and all("ymm" in line for line in multiply_adds)
    assert not any("zmm" in line or ("ymm" in line and "rsp" in line) for line in loop)


FOR_NEON = """
import re
import llvmlite.binding as llvm
from tinygrad_edu_kernels.cpu import machine
machine.INSTRUCTIONS, machine.VECTOR_BYTES, machine.ROWS, machine.VECTORS = machine.register_tile(frozenset({"neon"}))
from tinygrad_edu_kernels.cpu import assembly
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
target = llvm.Target.from_triple("TRIPLE").create_target_machine(features="+neon", opt=3)
module = llvm.parse_assembly(assembly.microkernel_module())
module.triple, module.data_layout = target.triple, str(target.target_data)
passes = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(3))
passes.getModulePassManager().run(module, passes)
print(*assembly.inner_loop(target.emit_assembly(module)), sep="\\n")
"""


@pytest.mark.parametrize("instruction", ["fmul v0.4s, v1.4s, v2.4s", "fmul.4s v0, v1, v2", "fmla.4s v0, v1, v2[1]"])
def test_both_spellings_of_arms_vector_arithmetic_are_read(instruction):
    from tinygrad_edu_kernels.cpu import assembly

    assert assembly.is_arithmetic(instruction) and assembly.lanes(instruction) == 4


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin"])
def test_the_same_microkernel_compiles_for_neon_with_its_tile_in_registers(triple):
    loop = run(FOR_NEON.replace("TRIPLE", triple)).splitlines()
    multiply_adds = [line for line in loop if "fmla" in line]
    assert len({line.split()[1] for line in multiply_adds}) == len(multiply_adds) == 6 * 4
    assert all(".4s" in line for line in multiply_adds)
    assert not any(line.split()[0] in ("str", "stp") for line in loop)
