import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu_kernels.cpu import driver

PROGRAM = """
import tinygrad_edu as te
te.use_backend("simd")
x = te.arange(10000.0)
assert (x + x)[-1].item() == 19998
"""


def run(program, cache, **variables):
    environment = {**os.environ, "TINYGRAD_EDU_CACHE": str(cache), **variables}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_matmul_is_ours_and_not_numpys(monkeypatch):
    monkeypatch.setattr(np, "matmul", None)
    with te.use_backend("simd"):
        assert (te.ones(3, 4) @ te.ones(4, 2)).tolist() == [[4, 4]] * 3


def test_the_bits_do_not_depend_on_the_number_of_threads(monkeypatch):
    a = te.randn(301, 700)
    with te.use_backend("simd"):
        threaded = (a @ a.T).sum(0)
        monkeypatch.setattr(driver, "_threads", 1)
        assert te.equal(threaded, (a @ a.T).sum(0))


def test_several_python_threads_may_call_at_once():
    with te.use_backend("simd"), ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: (te.full((200, 200), float(n)) @ te.ones(200, 200))[0, 0].item(), range(16))
        assert list(found) == [200 * n for n in range(16)]


def test_a_damaged_kernel_cache_is_rebuilt(tmp_path):
    run(PROGRAM, tmp_path)
    files = [path for path in tmp_path.rglob("*") if path.suffix in (".nbc", ".nbi")]
    assert files
    for path in files:
        path.write_bytes(path.read_bytes()[:20])
    run(PROGRAM, tmp_path)


def test_it_works_with_nowhere_to_keep_a_cache(tmp_path):
    (tmp_path / "a file").touch()
    run(PROGRAM, tmp_path / "a file")


def test_matmul_with_narrow_vectors(tmp_path):
    program = PROGRAM + "a = te.randn(50, 70); assert abs((a @ a.T).numpy() - a.numpy() @ a.numpy().T).max() < 1e-3"
    run(program, tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


def test_use_backend_lists_the_choices():
    with pytest.raises(ValueError, match="'numpy' or 'simd'.*to\\(\"cuda\"\\)"):
        te.use_backend("cuda")
