"""Submissions and tasks as people write them: what they may reach, their launch lines, and their limits."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tinygrad_edu.cli import main
from tinygrad_edu_kernels import tasks
from tinygrad_edu_kernels.simulator import CompileError, compiler
from tinygrad_edu_kernels.tasks import grader
from tinygrad_edu_kernels.tasks.checks import Examination

ADD = tasks.load("vector_add").reference


def examined(source):
    Examination(tasks.load("vector_add"), source, grade := tasks.Grade("vector_add", seed=0), 20).run(use_gpu=False)
    return grade


def compiles(source):
    try:
        return bool(compiler.compile_now(source, "vector_add"))
    except CompileError:
        return False


@pytest.mark.parametrize(
    "spelling",
    [
        '#include "PATH"',
        "#include <PATH>",
        "#include <UPWARDS>",
        '#include_next "PATH"',
        '#define THEIRS "PATH"\n#include THEIRS',
        '%:include "PATH"',
        '%\\\n:include "PATH"',
        '#inc\\\nlude "PATH"',
        '#\\\n  include\\\n "PATH"',
        '#inc\\\r\nlude "PATH"',
        '/* a */ # /* b\n */ include /* c */ "PATH"',
        '#/* a *\\\n/include"PATH"',
        '\f#\vinclude "PATH"',
        '#\\\n#include <cuda.h>include "PATH"',
        '#inc\\\n#include <cuda.h>lude "PATH"',
        '#include <cuda.h>#include "PATH"',
        'static_assert(sizeof(R"(/*)"));\n#include "PATH"\n// */',
    ],
)
def test_no_spelling_includes_another_file(tmp_path, spelling):
    def including(name, content):
        (path := tmp_path / name).write_text(content)
        upwards = os.path.relpath(path, compiler._header_folders()[0])
        return spelling.replace("PATH", path.as_posix()).replace("UPWARDS", Path(upwards).as_posix()) + "\n"

    borrowed = including("theirs.cu", ADD)
    assert compiles(borrowed)  # So the spelling does work, outside the grader.
    assert examined(borrowed).reason == "compile_error"
    report = examined(ADD + including("marks.csv", "Quillon,37,failed\n"))
    assert report.reason == "compile_error" and "Quillon" not in json.dumps(report.to_dict())


@pytest.mark.parametrize(
    "spelling",
    [
        '#if __has_include("PATH")\n#error There.\n#endif',
        "#if 0\n%:elif __h\\\nas_include(<PATH>)\n#error There.\n#endif",
        '#define JOIN(a, b) a##b\n#if JOIN(_, _has_include)("PATH")\n#error There.\n#endif',
        '#if __has_embed("PATH")\n#error There.\n#endif',
        'const char bytes[] = {\n#embed "PATH"\n};',
        '#line 1 "PATH"\nno such thing;',
        '# 1 "PATH"\nno such thing;',
        '__global__ void other() { asm(".include \\"PATH\\""); }',
    ],
)
def test_a_report_is_the_same_whether_a_file_is_there_or_not(tmp_path, spelling):
    source = ADD + spelling.replace("PATH", (tmp_path / "marks.csv").as_posix()) + "\n"
    without = examined(source).to_dict()
    (tmp_path / "marks.csv").write_text("Quillon,37,failed\n")
    compiler.to_ptx.cache_clear()
    assert examined(source).to_dict() == without


def test_a_task_does_not_lend_its_reference(tmp_path, monkeypatch):
    folder = shutil.copytree(tasks.load("vector_add").folder, tmp_path / "exam")
    monkeypatch.chdir(folder)
    for name in ("reference.cu", (folder / "reference.cu").as_posix()):
        report = tasks.grade(folder, f'#include "{name}"\n', gpu=False)
        assert report.reason == "compile_error" and "line 1" in report.message and "cannot include" in report.message


def test_an_error_inside_a_header_shows_neither_its_text_nor_its_folder():
    message = examined(f"#define __half int\n#include <cuda_fp16.h>\n{ADD}").message
    assert "in cuda_fp16.h" in message and "struct" not in message and "nvidia" not in message


@pytest.mark.parametrize(
    "start",
    [
        '#include <cuda_runtime.h>\n#include <stdio.h>\n # include "cuda_fp16.h" // A.\n#include<math_constants.h>',
        '// #include <iostream>\n/* #include "mine.h" */\n#if 0\n#include "mine.h"\n#endif',
        "__device__ int twice(int /* width */ embed, int include) { return 2 * embed / include; }",
        "#if 1\nstatic_assert('_' == 95);\n__device__ void loop() { for (int _ = 0; _ < 2; _++); }\n#endif",
    ],
)
def test_allowed_headers_and_innocent_mentions_pass(start):
    assert (report := examined(f"{start}\n{ADD}")), report


@pytest.mark.skipif(sys.platform == "win32", reason="needs the right to make links")
def test_a_link_is_neither_graded_nor_written_through(tmp_path, capsys):
    (tmp_path / "mine.cu").symlink_to(tmp_path / "theirs.cu")
    assert main(["grade", "vector_add", str(tmp_path / "mine.cu"), "--starter"]) == 1
    assert not (tmp_path / "theirs.cu").exists()
    (tmp_path / "theirs.cu").write_text(ADD)
    assert main(["grade", "vector_add", str(tmp_path / "mine.cu")]) == 1 and "is a link" in capsys.readouterr().err


def block_of(line):
    return tasks.load("vector_add").launch(f"// block = {line}\n{ADD}", {"n": 1000}, []).block


@pytest.mark.parametrize(
    "remark",
    [
        *("  // One thread for each element.", "//4 warps", " // 4 warps // or so", " /* n */", " # 4", ";", "; // n"),
        *(" threads", " threads, in 4 warps", ", one for each", " (4 warps)", " (threads)", " - one for each", "."),
        *(": one for each", " <- try more", " // don't change, it's größer", " // " + "very " * 1000, "\r"),
    ],
    ids=lambda remark: remark[:20],
)
def test_a_remark_after_a_launch_line_is_left_out(remark):
    assert block_of(f"128{remark}") == (128,)
    assert block_of(f"32, ceil(n / 256){remark}") == (32, 4)


def test_two_slashes_divide_where_they_can_and_ask_where_it_is_unclear():
    assert block_of("(n + 24) // 256") == block_of("(n + 24) // 256 // Rounded up.") == (4,)
    with pytest.raises(ValueError, match="may divide or begin a remark"):
        block_of("(n + 24) // 256 threads")


def test_a_sentence_that_looks_like_a_launch_line_sets_nothing():
    assert block_of("a group of threads that share memory") == (256,)


@pytest.mark.parametrize(
    "line", ["32, TILE", "16 x 16", "16 by 16", "32 * WARPS", "ceil(n / 4", "", "9" * 99, "1+" * 999]
)
def test_a_slip_in_a_launch_line_is_not_taken_for_a_remark(line):
    with pytest.raises(ValueError, match="Cannot work out|too large"):
        block_of(line)


@pytest.mark.parametrize(
    "options",
    [
        *({"seconds": each} for each in (0, float("nan"), float("inf"), 1e9)),
        *({"megabytes": each} for each in (0, 10**12)),
        *({"seed": each} for each in (-1, 0.5, 10**100)),
    ],
)
def test_a_limit_out_of_range_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tasks.grade("vector_add", ADD, **options)


def test_a_huge_submission_is_refused():
    with pytest.raises(ValueError, match="at most 1,000,000 characters"):
        tasks.grade("vector_add", ADD + " " * 10**6)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"cases": [{"n": 10**12}]}, "fits an int"),
        ({"cases": [{"n": [1, 10**9]}]}, "bytes, and the limit"),
        ({"cases": [{"n": [4, 4]}]}, "no odd number"),
        ({"cases": [{"n": "9"}]}, "whole number"),
        ({"cases": [{"m": 9}]}, "Cannot work out `n`"),
        ({"cases": [{"n": 9}] * 101}, "101 cases"),
        ({"grid": "n * 1000"}, "threads, and the limit"),
        ({"block": 256}, "`block` must be in quotes"),
        ({"arguments": [{"name": "a", "shape": "n"}]}, "no result would be checked"),
        ({"tolerance": {"relative": float("inf"), "absolute": 0}}, "`relative`"),
        ({"efficiency": {"sizes": {"n": 8}, "sectors": float("nan")}}, "`sectors`"),
        ({"efficiency": {"sizes": {"n": 8}, "sectors": 1, "time": 1, "timed_sizes": {"n": 10**9}}}, "the limit"),
    ],
)
def test_a_slip_in_a_spec_is_the_tasks_fault_and_is_found_on_loading(tmp_path, change, words):
    task = tasks.load("vector_add")
    folder = shutil.copytree(task.folder, tmp_path / "exam")
    (folder / "spec.json").write_text(json.dumps({**task.spec, **change}))
    with pytest.raises(ValueError, match=rf"spec\.json cannot be used.*{words}"):
        tasks.load(folder)


def test_grading_has_no_folder_to_remove(tmp_path, monkeypatch):
    """Windows cannot remove one while a process that was killed still works in it, or has a file of it open."""
    seen = []
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(grader, "_supervise", lambda *_: seen.extend(tmp_path.iterdir()) or ("time_limit", ""))
    assert tasks.grade("vector_add", ADD).reason == "time_limit"
    assert not any(path.is_dir() for path in seen) and not list(tmp_path.iterdir())


def test_stopping_a_launcher_stops_the_python_that_it_started():
    inner = [sys.executable, "-c", "import os, time; print(os.getpid(), flush=True); time.sleep(100)"]
    with subprocess.Popen([sys.executable, "-c", f"import subprocess; subprocess.run({inner})"], stdout=-1) as launcher:
        child = psutil.Process(int(launcher.stdout.readline()))
        grader._stop(launcher)
        launcher.communicate(timeout=30)  # The pipe stays open for as long as either lives.
    assert child.pid != launcher.pid and not psutil.wait_procs([child], timeout=30)[1]
