"""What every chapter promises its reader."""

import nbformat
import pytest

from tinygrad_edu.course.copies import shipped_chapters

LESSONS = shipped_chapters()[1:-1]  # Without the opening and the closing chapter.


def tags_of(notebook):
    return [tag for cell in notebook.cells for tag in cell.metadata.get("tags", ())]


@pytest.mark.parametrize("path", shipped_chapters(), ids=lambda path: path.stem)
def test_it_says_what_it_needs_installs_itself_and_is_small_with_its_pictures(path):
    notebook = nbformat.read(path, 4)
    opening, first = notebook.cells[:2]
    assert "You need" in opening.source and "You will" in " ".join(opening.source.split())
    assert first.metadata.tags == ["hosted"] and "%pip install" in first.source
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any(kind.startswith("image/") for output in outputs for kind in output.get("data", ()))
    assert not any(output.output_type == "error" or output.get("name") == "stderr" for output in outputs)
    assert path.stat().st_size < 300_000


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_it_asks_for_a_prediction_sets_three_exercises_and_then_shows_the_source(path):
    notebook = nbformat.read(path, 4)
    tags = tags_of(notebook)
    exercises = [at for at, tag in enumerate(tags) if tag.startswith("exercise-")]
    assert len(exercises) >= 3 and "reveals-solution" in tags[exercises[-1] :]
    assert "nbval-check-output" in tags
    assert any("**Predict" in cell.source for cell in notebook.cells)
