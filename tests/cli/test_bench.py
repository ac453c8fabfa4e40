"""The benchmark's checks and its report. No time is compared with anything."""

import json
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.cli import main
from tinygrad_edu.cli.bench import cases, networks, race, report, worker
from tinygrad_edu.cli.bench.cases import CASES

BY_NAME = {case.name: case for case in CASES}


@pytest.mark.slow
def test_it_times_us_and_the_peers_and_writes_json(tmp_path, capsys, torch):
    arguments = ["128 x 128", "MLP", "dispatch", "--threads", "1", "--rounds", "2", "--peers", "numpy", "torch"]
    assert main(["bench", *arguments, "--output", str(tmp_path / "out.json")]) == 0
    found, printed = json.loads((tmp_path / "out.json").read_text()), capsys.readouterr().out
    (run,) = found["runs"]
    assert [list(case["contestants"]) for case in run["cases"]] == [
        ["ours", "numpy", "torch"],
        ["ours", "te.compile", "torch"],
    ]
    assert all(
        0 < x["best"] <= x["median"] <= x["worst"] for case in run["cases"] for x in case["contestants"].values()
    )
    assert found["machine"]["name"] and torch.__version__ in found["versions"]["torch"]
    assert all(words in printed for words in ("Compiled step, over PyTorch eager", "Dispatch alone", "| MLP"))


@pytest.mark.parametrize("name", ["CNN", "GPT"])
def test_the_peers_network_is_the_engines(name):
    case, F = BY_NAME[name], SimpleNamespace(**{**vars(te.nn.functional), "chunk": te.chunk, "transpose": te.transpose})
    inputs = {key: te.tensor(values) for key, values in case.inputs().items()}
    x = inputs["x"][0, :4]
    assert te.allclose(getattr(networks, case.function)(F, inputs, x), cases.model(case)(x).flatten(0, -2), atol=1e-5)


def answering(name, results):
    def ask(question, *_):
        if isinstance(results, Exception):
            raise results
        return results if question == "start" else 0.5

    return namedtuple("Worker", "name ask")(name, ask)


LOGITS = np.array([[1.0, 0.994, -1.0], [0.0, 0.5, 0.2]])


@pytest.mark.parametrize(
    ("first", "last", "why"),
    [
        (LOGITS + 0.001, LOGITS, "first run is off by 0.001"),
        (LOGITS, LOGITS * 1.1, "last run is off by 0.1"),
        (LOGITS, LOGITS * np.nan, "last run is off by nan"),
        (LOGITS[:1], LOGITS, "have shapes"),
        (LOGITS, LOGITS[:, [1, 0, 2]] * [[1], [0]] + LOGITS * [[0], [1]], "top-1 differs for 1 of 2"),
    ],
)
def test_a_wrong_answer_gets_no_time(first, last, why):
    right = [[LOGITS], [LOGITS]]
    workers = [
        answering("ours", [[first], [last]]),
        answering("torch", right),
        answering("jax", RuntimeError("broken")),
    ]
    outcomes = race.race(BY_NAME["MLP"], right, workers, 2)
    assert list(outcomes["ours"]) == ["refused"] and why in outcomes["ours"]["refused"]
    assert outcomes["torch"]["best"] == 0.5 and outcomes["jax"] == {"failed": "broken"}
    run = {"cases": [{"kind": "step", "name": "MLP", "contestants": outcomes}]}
    assert report.summary(run) == {} and why in report.problems({"runs": [run]}, ["ours"])[0]


def test_products_are_compared_with_the_faster_peer():
    def case(name, **times):
        return {"kind": "gemm", "name": name, "contestants": {who: {"best": time} for who, time in times.items()}}

    run = {"cases": [case("a", ours=1, numpy=8, torch=9), case("b", ours=4, numpy=3, torch=2)]}
    assert list(report.summary(run).values()) == ["geometric mean 2.00, lowest 0.50"]


def test_the_peers_run_without_handicaps(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    assert "OPENBLAS_CORETYPE" not in worker.environment(2) and worker.environment(2)["OPENBLAS_NUM_THREADS"] == "2"


def test_a_worker_that_dies_says_how():
    dead = worker.Worker("no such contestant", "cpu", 1)
    with pytest.raises(RuntimeError, match="ended with code 1: KeyError"):
        dead.ask("version")
    dead.close()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["resnet"], "Nothing is called 'resnet'"),
        (["--threads", "0"], "--threads takes numbers from 1"),
        (["--rounds", "0"], "--rounds must be 1 or more"),
        (["--output", "no/such/folder.json"], "folder that exists"),
    ],
)
def test_bad_arguments_stop_it_before_it_runs(arguments, message, capsys):
    assert main(["bench", *arguments]) == 1
    assert message in capsys.readouterr().err
