import json
import sys

import pytest

from tinygrad_edu.cli import main
from tinygrad_edu.core import dispatch


def test_lab_says_what_is_in_the_way(tmp_path, capsys, monkeypatch):
    (tmp_path / "a file").touch()
    assert main(["lab", str(tmp_path / "a file")]) == 1
    assert "Name another folder" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    assert main(["lab", str(tmp_path / "chapters")]) == 1
    assert "tinygrad-edu[lab]" in capsys.readouterr().err


def report(capsys):
    assert main(["doctor", "--json"]) == 0
    return json.loads(capsys.readouterr().out)["backends"]


def test_doctor_finds_that_a_backend_works(device, capsys):
    assert report(capsys)[dispatch.backends[dispatch.Device(device)].name]["works"]


def test_doctor_says_what_to_install_and_notices_wrong_answers(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(dispatch._made, "cuda", raising=False)
    monkeypatch.setattr(dispatch.load("simd"), "matmul", lambda out, a, b: out.zero_())
    backends = report(capsys)
    assert not backends["cuda"]["works"] and "pip install" in backends["cuda"]["detail"]
    assert not backends["simd"]["works"] and "wrong answers" in backends["simd"]["detail"]


@pytest.mark.parametrize("command", ["lab", "doctor", "train"])
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"tinygrad-edu {command}" in capsys.readouterr().out
