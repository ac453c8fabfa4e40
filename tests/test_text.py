"""Every reader of a user's text takes it as editors save it. Those of data sets are tested with the data sets."""

import json
import shutil
from pathlib import Path

import pytest

from tinygrad_edu.cli import grade, main
from tinygrad_edu.course import copies
from tinygrad_edu.hardware import store
from tinygrad_edu.training import pretrained
from tinygrad_edu_kernels import tasks

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(params=["utf-8", "utf-16-le", "utf-16-be"])
def save(request):
    """As Notepad and PowerShell do: with a byte-order mark, and Windows' line ends."""
    return lambda path, text: path.write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode(request.param))


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(tasks.load("vector_add").folder, tmp_path / "task", copy_function=shutil.copyfile)


def test_every_file_of_a_task(save, folder):
    for path in folder.rglob("*.*"):
        save(path, path.read_text("utf-8"))
    read, built_in = (
        (t.spec, repr(t), t.starter, t.reference, t.wrong) for t in map(tasks.load, (folder, "vector_add"))
    )
    assert read == built_in


def test_a_tasks_file_in_a_code_page_is_named(folder):
    (folder / "task.md").write_bytes("# Sum\nGröße".encode("cp1252"))
    with pytest.raises(ValueError, match="task.md, line 2.*Save it as UTF-8"):
        repr(tasks.load(folder))


def test_a_submission(save, tmp_path):
    save(tmp_path / "mine.cu", "// block = 64\n// Größe\n")
    assert grade._read(tmp_path / "mine.cu") == "// block = 64\n// Größe\n"


def test_a_code_page_in_a_submissions_comment_does_no_harm(tmp_path):
    (tmp_path / "mine.cu").write_bytes(("// Größe\n" + tasks.load("vector_add").reference).encode("cp1252"))
    assert main(["grade", "vector_add", str(tmp_path / "mine.cu"), "--no-gpu"]) == 0


def test_a_copy_of_a_chapter(save, tmp_path):
    save(tmp_path / "a.ipynb", (FIXTURES / "version_2.chapter.json").read_text("utf-8"))
    assert copies._examine(tmp_path / "a.ipynb")[1]  # It is known, and unedited.


def test_a_profile_is_read_and_stays_if_it_is_read_only(save, tmp_path, monkeypatch):
    monkeypatch.setenv("TINYGRAD_EDU_CONFIG", str(tmp_path))
    monkeypatch.setattr(store, "_found", {})
    save(store.path(), (FIXTURES / "version_1.CONFIG.soft").read_text("utf-8"))
    profile = store.read()["A processor, 4 cores"]
    assert profile.peak_flops == 1e11
    store.path().chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        store.keep("Another", profile)
    assert "Another" not in store.read()


def test_a_pretrained_models_config_and_tokenizer(save, tmp_path):
    pytest.importorskip("tokenizers", reason="needs the pretrained extra")
    save(tmp_path / "config.json", json.dumps({"model_type": "gpt2", "vocab_size": "é"}, ensure_ascii=False))
    with pytest.raises(ValueError, match="vocab_size as a whole number, not 'é'"):
        pretrained.gpt2(tmp_path)
    words = {"type": "WordLevel", "vocab": {"?": 0, "café": 1}, "unk_token": "?"}
    save(tmp_path / "tokenizer.json", json.dumps({"version": "1.0", "model": words}, ensure_ascii=False))
    assert pretrained.Tokenizer(tmp_path).encode("café").tolist() == [1]


@pytest.mark.parametrize("text", ["", "[1]", "{", "[" * 100_000], ids=range(4))
def test_a_config_that_is_no_json_object_is_named(text, tmp_path):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(ValueError, match="config.json is not a JSON object"):
        pretrained.gpt2(tmp_path)
