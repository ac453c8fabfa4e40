"""`tinygrad-edu lab`, before and after an upgrade."""

import shutil
from pathlib import Path

import nbformat
import pytest

from tinygrad_edu.cli import lab, main
from tinygrad_edu.course.copies import shipped_chapters

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version_1.chapter.json"


def text_of(path):
    return nbformat.read(path, 4).cells[0].source


def change(path, **fields):
    notebook = nbformat.read(path, 4)
    notebook.cells[0].update(fields)
    nbformat.write(notebook, path)


@pytest.fixture
def mine(tmp_path):
    return tmp_path / "my chapters"


@pytest.fixture
def release(tmp_path, mine, monkeypatch, capsys):
    """Ships chapters of one cell each, runs the command, and gives the text of each file that the learner then has."""
    monkeypatch.setattr(lab, "trust", lambda copies: None)  # It starts a process. A browser checks what it does.

    def run(**chapters):
        for name, text in chapters.items():
            nbformat.write(
                nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(text)]), tmp_path / f"{name}.ipynb"
            )
        monkeypatch.setattr(lab, "shipped_chapters", lambda: [tmp_path / f"{name}.ipynb" for name in chapters])
        assert main(["lab", str(mine), "--copy-only"]) == 0
        run.said = capsys.readouterr().out
        return {path.name.removesuffix(".ipynb"): text_of(path) for path in mine.iterdir()}

    return run


def test_the_real_chapters_arrive_whole_and_a_deleted_one_comes_back(mine, capsys):
    assert main(["lab", str(mine), "--copy-only"]) == 0
    (mine / shipped_chapters()[1].name).unlink()
    assert main(["lab", str(mine), "--copy-only"]) == 0
    assert "Copied 1 chapter" in capsys.readouterr().out
    assert sorted(path.name for path in mine.iterdir()) == [path.name for path in shipped_chapters()]
    assert all(nbformat.read(mine / path.name, 4).cells == nbformat.read(path, 4).cells for path in shipped_chapters())


def test_an_upgrade_replaces_only_what_was_not_edited(release, mine):
    release(edited="1", only_run="1", same="1")
    change(mine / "edited.ipynb", source="my work")
    change(mine / "same.ipynb", source="my other work")
    change(mine / "only_run.ipynb", execution_count=1, outputs=[nbformat.v4.new_output("stream", text="1")])
    upgrade = {"edited": "2", "only_run": "2", "same": "1", "added": "2"}
    expected = {"edited": "my work", "edited.new": "2", "only_run": "2", "same": "my other work", "added": "2"}
    assert release(**upgrade) == expected
    assert "edited.new.ipynb" in release.said and "Updated 1 chapter" in release.said
    assert release(**upgrade) == expected and "edited.new" not in release.said


def test_work_in_an_offered_edition_is_kept_too(release, mine):
    release(a="1")
    change(mine / "a.ipynb", source="first try")
    release(a="2")
    assert release(a="3") == {"a": "first try", "a.new": "3"}
    change(mine / "a.new.ipynb", source="second try")
    assert release(a="3") == {"a": "first try", "a.new": "second try"}
    assert release(a="4") == {"a": "first try", "a.new": "second try", "a.new2": "4"}


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff half a fi",
        b"[]",
        b'{"metadata": {}}',
        VERSION_1.read_bytes().replace(b'"version": 1', b'"version": 2'),
    ],
    ids=["empty", "damaged", "other JSON", "unstamped", "later version"],
)
def test_a_file_that_we_cannot_vouch_for_is_left_alone(mine, content):
    mine.mkdir()
    (copy := mine / shipped_chapters()[0].name).write_bytes(content)
    assert main(["lab", str(mine), "--copy-only"]) == 0
    assert copy.read_bytes() == content and copy.with_suffix(".new.ipynb").exists()


def test_a_copy_of_version_1_is_recognised(release, mine):
    mine.mkdir()
    shutil.copy(VERSION_1, mine / "a.ipynb")
    assert release(a="x = 'é'") == {"a": "x = 'é'"} and "Kept the 1" in release.said
    assert release(a="later") == {"a": "later"}
