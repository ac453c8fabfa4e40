"""Which tests run when none are named, and when some are."""

import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[1]
SAMPLE = """
import pytest

@pytest.fixture
def browser(): ...

@pytest.mark.slow
def test_slow(): ...

def test_in_a_browser(browser): ...

@pytest.mark.parametrize("case", [pytest.param("a", marks=pytest.mark.gpu), "b", "c"])
def test_cases(case): ...
""" + "".join(f"def test_{number}(): ...\n" for number in range(6))
QUICK = ["test_cases[b]", "test_0", "test_1", "test_2", "test_3"]
CASES = ["test_cases[a]", "test_cases[b]", "test_cases[c]"]
EVERY_TEST = ["test_slow", "test_in_a_browser", *CASES, *(f"test_{number}" for number in range(6))]


def run_pytest(folder, *arguments):
    done = subprocess.run([sys.executable, "-m", "pytest", *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def collected(output):
    return [line for line in output.splitlines() if line.startswith(("tests/", "chapters/")) and "::" in line]


@pytest.fixture
def project(tmp_path):
    """Our rule and our settings, over one file of tests and two chapters."""
    for name in ("conftest.py", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_sample.py").write_text(SAMPLE)
    (tmp_path / "chapters").mkdir()
    for name in ("00", "01"):
        nbformat.write(
            nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1")]), tmp_path / f"chapters/{name}.ipynb"
        )
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "tests", "chapters"),
    [
        ([], QUICK, ["00"]),
        (["--all"], EVERY_TEST, ["00", "01"]),
        (["--backend", "numpy"], EVERY_TEST, ["00", "01"]),
        (["--last-failed"], EVERY_TEST, ["00", "01"]),
        (["tests"], EVERY_TEST, []),
        (["tests/test_sample.py::test_slow"], ["test_slow"], []),
        (["chapters/01.ipynb"], [], ["01"]),
        (["-k", "cases"], CASES, []),
        (["-m", "gpu"], ["test_cases[a]"], []),
    ],
    ids=lambda value: " ".join(value[:1]),
)
def test_only_a_run_that_asks_for_nothing_is_cut_short_and_it_says_so(project, arguments, tests, chapters):
    output = run_pytest(project, "--collect-only", "-q", *arguments)
    expected = [f"tests/test_sample.py::{name}" for name in tests]
    assert collected(output) == expected + [f"chapters/{name}.ipynb::Cell 0" for name in chapters]
    assert ("python run.py test --all" in output) == (not arguments)


@pytest.mark.slow
def test_several_processes_run_the_same_quick_check(project):
    output = run_pytest(project, "-n", "2")
    assert f"{len(QUICK) + 1} passed" in output and "python run.py test --all" in output


@pytest.mark.slow
def test_the_quick_check_touches_every_folder():
    touched = {(ROOT / line.partition("::")[0]).parent for line in collected(run_pytest(ROOT, "--collect-only", "-q"))}
    assert touched == {path.parent for path in (ROOT / "tests").rglob("test_*.py")} | {ROOT / "chapters"}
