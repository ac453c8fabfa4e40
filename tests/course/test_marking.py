"""A teacher marks a class with nbgrader, by the steps in docs/teachers.md."""

import csv
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import nbformat
import pytest

from tinygrad_edu.course.copies import shipped_chapters
from tinygrad_edu.course.exercise import names

pytest.importorskip("nbgrader", reason="nbgrader is not installed")

PRIVATE_TEST = """
# BEGIN HIDDEN TESTS
assert my_slice([5], [1], 0, 0, 2, 2, 1)[0] == [0] and not hasattr(my_slice, "fails_in_private")
# END HIDDEN TESTS"""


def nbgrader(course, *arguments):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])  # As in an activated environment.
    command, environment = [sys.executable, "-m", "nbgrader", *arguments], {**os.environ, "PATH": path}
    done = subprocess.run(command, cwd=course, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def answer_cells(notebook):
    return {
        cell.metadata.nbgrader.grade_id: cell
        for cell in notebook.cells
        if cell.metadata.get("nbgrader", {}).get("solution")
    }


@pytest.mark.slow
def test_every_chapter_can_be_handed_out_with_its_starters_whole(tmp_path):
    (tmp_path / "source/all").mkdir(parents=True)
    for path in shipped_chapters():
        shutil.copy(path, tmp_path / "source/all")
    nbgrader(tmp_path, "generate_assignment", "all")
    found = {}
    for path in (tmp_path / "release/all").iterdir():
        found |= answer_cells(nbformat.read(path, 4))
    assert sorted(found) == names()
    assert all("def " in cell.source and "YOUR CODE HERE" in cell.source for cell in found.values())


@pytest.mark.slow
def test_solved_unsolved_and_wrong_copies_get_their_marks(tmp_path):
    (chapter,) = (path for path in shipped_chapters() if path.name.startswith("01_"))
    source = nbformat.read(chapter, 4)
    (check,) = (cell for cell in source.cells if cell.metadata.get("nbgrader", {}).get("grade_id") == "slicing-check")
    check.source += PRIVATE_TEST
    (tmp_path / "source/week1").mkdir(parents=True)
    nbformat.write(source, tmp_path / "source/week1" / chapter.name)
    nbgrader(tmp_path, "generate_assignment", "week1")
    released = tmp_path / "release/week1" / chapter.name
    assert "fails_in_private" not in released.read_text(encoding="utf-8")

    students = {
        "unsolved": None,
        "solved": "",
        "wrong": "my_slice = lambda shape, strides, offset, *piece: (shape, strides, offset)",
        "caught_in_private": "my_slice.fails_in_private = True",
    }
    for student, afterthought in students.items():
        copy = nbformat.read(released, 4)
        for name, cell in answer_cells(copy).items() if afterthought is not None else ():
            part = re.findall(r"^def (\w+)", cell.source, re.MULTILINE)[-1]
            cell.source = f"from tinygrad_edu.course.exercises.{name} import solution as {part}\n"
            cell.source += afterthought * (name == "slicing")
        (folder := tmp_path / "submitted" / student / "week1").mkdir(parents=True)
        nbformat.write(copy, folder / chapter.name)
    nbgrader(tmp_path, "autograde", "week1", "--Execute.timeout=180")
    nbgrader(tmp_path, "export")

    with open(tmp_path / "grades.csv", newline="") as file:
        marks = {row["student_id"]: float(row["score"]) for row in csv.DictReader(file)}
    full = len(answer_cells(source))
    assert marks == {"unsolved": 0, "solved": full, "wrong": full - 1, "caught_in_private": full - 1}
