import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.backends import simd
from tinygrad_edu_kernels import disk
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


NO_SPACE = """
import errno, os, sys, tempfile
def no_space(event, arguments):
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and str(arguments[0]).startswith(FULL):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
FULL = (os.environ["TINYGRAD_EDU_CACHE"], *[tempfile.gettempdir()] * EVERYWHERE)
sys.addaudithook(no_space)
"""


@pytest.mark.parametrize("everywhere", [0, 1])
def test_it_works_on_a_full_disk(tmp_path, everywhere):
    compiled = "step = te.compile(lambda x: x + x); assert [step(x)[1].item() for _ in range(4)] == [2] * 4"
    run(NO_SPACE.replace("EVERYWHERE", str(everywhere)) + PROGRAM + compiled, tmp_path)


@pytest.mark.parametrize("cache", ["cache", "a file/cache"])
def test_it_goes_on_when_the_cache_vanishes(tmp_path, cache):
    (tmp_path / "a file").touch()
    vanish = (
        f"import shutil, pathlib; [shutil.rmtree(x) for x in pathlib.Path({str(tmp_path)!r}).glob('*/') if x.is_dir()]"
    )
    run(f"{PROGRAM}{vanish}\nassert (x * x)[3].item() == 9", tmp_path / cache, TMPDIR=str(tmp_path))


def test_a_full_cache_loses_what_has_gone_unused_longest_and_nothing_of_the_users(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "MOST_ENTRIES", 8)
    entries = [tmp_path / f"{number:032x}" for number in range(8)]
    for age, entry in enumerate([*entries, tmp_path / "my kernel"]):
        entry.mkdir()
        os.utime(entry, (1000 - age, 1000 - age))
    disk.mark_used(entries[7])
    disk.make_room(tmp_path)
    assert sorted(tmp_path.iterdir()) == [*entries[:5], entries[7], tmp_path / "my kernel"]


def test_ever_new_shapes_do_not_compile_ever_new_kernels(monkeypatch):
    monkeypatch.setattr(simd, "MOST_EXACT_KERNELS", 0)
    monkeypatch.setattr(simd, "_exact_kernels", set())
    step, weight, compiled = te.compile(lambda x, w: (x @ w + 0.375).relu().sum(1)), te.randn(5, 23), []
    for rows in (3, 4, 5, 6):
        x = te.randn(rows, 7, 5)
        for _ in range(4):
            assert te.allclose(step(x, weight), (x @ weight + 0.375).relu().sum(1), atol=1e-4)
        compiled.append(driver.build.cache_info().currsize)
        weight = te.randn(5, 23 + rows)
    assert compiled[0] == compiled[-1]


FORKING = """
import multiprocessing, os, sys, threading, time
big, stop = te.ones(400, 400), threading.Event()
step = te.compile(lambda x: x @ x)
for _ in range(4):
    step(big)

def replay():
    while not stop.is_set():
        step(big), te.rand(5)

def compile_kernels():
    while not stop.is_set():
        te.scalar_op(lambda x: x * time.time())(x)

def child():
    te.set_num_threads(2)
    assert step(big)[0, 0].item() == 400 and te.rand(5).max() < 1
    assert te.scalar_op(lambda x: x + os.getpid())(x)[0].item() == os.getpid()

threads = [threading.Thread(target=work, daemon=True) for work in (replay, compile_kernels)]
[thread.start() for thread in threads]
for _ in range(4):
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0, process.exitcode
stop.set()
[thread.join() for thread in threads]
if not (pid := os.fork()):
    sys.exit()  # It must not take the temporary cache with it.
os.waitpid(pid, 0)
assert any(name.startswith("tinygrad-edu-") for name in os.listdir(os.environ["TMPDIR"]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_while_other_threads_compile_and_run_kernels_works(tmp_path):
    (tmp_path / "a file").touch()
    run(PROGRAM + FORKING, tmp_path / "a file", TMPDIR=str(tmp_path))


def test_matmul_with_narrow_vectors(tmp_path):
    program = PROGRAM + "a = te.randn(50, 70); assert abs((a @ a.T).numpy() - a.numpy() @ a.numpy().T).max() < 1e-3"
    run(program, tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


def test_use_backend_lists_the_choices():
    with pytest.raises(ValueError, match="'numpy' or 'simd'.*to\\(\"cuda\"\\)"):
        te.use_backend("cuda")
