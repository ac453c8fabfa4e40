"""A good checkpoint is never lost, and a resumed run does what it is told."""

import math
import os
import shutil
import signal
from pathlib import Path

import pytest

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.datasets import Examples, Split
from tinygrad_edu.training import Interrupted, loop, tasks, train

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version_1.run.safetensors"


def digits(model=None, **settings):
    te.manual_seed(0)
    return tasks.Classification(model or nn.Linear(64, 10), te.datasets.digits(), **settings)


def run(task, **options):
    return train(task, progress=False, **options)


def during_step(number, task, action):
    calls = iter(range(1, 10_000))
    task.model.register_forward_hook(lambda *_: (next(calls) == number and action(), None)[1])
    return task


@pytest.fixture
def path(tmp_path):
    """A checkpoint after 3 steps."""
    run(digits(lr=0.1, batch_size=16), steps=3, checkpoint=tmp_path / "run.safetensors")
    return tmp_path / "run.safetensors"


def test_a_run_of_version_1_goes_on_as_if_it_had_never_stopped(tmp_path):
    settings = {"steps": 6, "batch_size": 32, "lr": 0.05}  # It was stopped after step 3.
    resumed = run(digits(**settings), resume=shutil.copy(VERSION_1, tmp_path))
    assert resumed.losses == pytest.approx(run(digits(**settings)).losses, rel=1e-5)
    assert te.load(tmp_path / VERSION_1.name)["losses"].tolist() == resumed.losses


def test_settings_that_are_left_alone_are_the_checkpoints(path):
    again = run(digits(lr=0.1, batch_size=16), resume=path, steps=6, checkpoint=path.with_name("again"))
    assert run(digits(), resume=path, steps=6).losses == again.losses


def test_a_new_rate_applies_from_the_first_step_and_is_remembered(path):
    before, task = te.load(path)["model"]["weight"], digits()
    task.lr = 0
    run(task, resume=path, steps=5)
    run(digits(), resume=path, steps=7)
    assert te.equal(te.load(path)["model"]["weight"], before)


def test_a_new_batch_size_and_length_apply(path):
    task, sizes = digits(batch_size=5, steps=5), []
    task.model.register_forward_hook(lambda model, x, y: sizes.append(len(y)) if model.training else None)
    assert len(run(task, resume=path).losses) == 5 and sizes == [5, 5]
    run(digits(steps=5), resume=path, steps=7)
    assert len(run(digits(steps=5), resume=path).losses) == 7  # The task has not changed.


def test_what_the_user_added_is_kept_at_any_depth(path):
    state = te.load(path)
    state |= {"notes": {"best": te.tensor(math.nan)}, "batch_size": "mine"}
    state["data"]["source"] = state["optimizer"]["why"] = state["optimizer"]["param_groups"][0]["name"] = "kept"
    te.save(state, path)
    for steps in (4, 5):
        run(digits(), resume=path, steps=steps)
    state = te.load(path)
    assert state["notes"]["best"].isnan() and state["batch_size"] == "mine" and len(state["losses"]) == 5
    optimizer = state["optimizer"]
    assert state["data"]["source"] == optimizer["why"] == optimizer["param_groups"][0]["name"] == "kept"


def nan_gradient(task):
    task.model.register_forward_hook(lambda _, x, y: y + (y - y).square().sum().sqrt())


def overflow(task):
    task.lr = 1e41


@pytest.mark.parametrize(
    ("spoil", "message"), [(nan_gradient, "gradient is nan"), (overflow, "`weight` is not finite")]
)
@pytest.mark.parametrize("seconds", [-1, 60], ids=["on the way", "at the end"])
def test_weights_that_are_not_finite_replace_nothing(spoil, message, seconds, path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", seconds)
    before = path.read_bytes()
    spoil(task := digits())

    with pytest.raises(RuntimeError, match=message):
        run(task, resume=path, steps=4)
    assert path.read_bytes() == before


def test_a_buffer_may_be_infinite_only_if_it_began_so(tmp_path):
    task = digits(steps=2)
    task.model.register_buffer("mask", te.tensor([0, -math.inf]))
    task.model.register_buffer("statistic", te.zeros(1))
    run(task, checkpoint=tmp_path / "a")
    with pytest.raises(RuntimeError, match="`statistic` is not finite"):
        run(during_step(1, task, lambda: task.model.statistic.fill_(math.inf)), resume=tmp_path / "a", steps=3)


@pytest.mark.parametrize("resume", [True, False], ids=["both resume it", "both make it"])
def test_of_two_runs_on_one_file_the_later_is_saved_beside_it(resume, path):
    if not resume:
        path.unlink()
    options = {"resume" if resume else "checkpoint": path}
    other = digits()
    with pytest.raises(FileExistsError, match="Another run.*run-2.safetensors"):
        run(during_step(1, digits(), lambda: run(other, steps=9, **options)), steps=5, **options)
    assert [len(te.load(each)["losses"]) for each in (path, path.with_stem("run-2"))] == [9, 5]


def test_a_read_only_checkpoint_can_be_tested_or_copied_but_not_replaced(path):
    before = path.read_bytes()
    with pytest.raises(PermissionError, match="read-only.*run-2.safetensors"):
        run(during_step(1, digits(), lambda: path.chmod(0o444)), resume=path, steps=4)
    with pytest.raises(PermissionError, match="read-only"):
        run(during_step(1, digits(), lambda: pytest.fail("It should not have started.")), resume=path, steps=4)
    assert len(run(digits(), resume=path).losses) == 3
    assert len(run(digits(), resume=path, steps=4, checkpoint=path.with_name("copy")).losses) == 4
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_a_link_that_is_moved_meanwhile_does_not_redirect_the_save(path):
    (link := path.with_name("latest")).symlink_to(path)
    te.save("another", other := path.with_name("other"))
    run(during_step(1, digits(), lambda: (link.unlink(), link.symlink_to(other))), resume=link, steps=4)
    assert te.load(other) == "another" and len(te.load(path)["losses"]) == 4


def test_a_programs_own_handler_runs_after_the_save_and_an_ignored_signal_stays_so(path):
    saved = []
    task = during_step(1, digits(), lambda: signal.raise_signal(signal.SIGTERM))
    previous = signal.signal(signal.SIGTERM, lambda *_: saved.append(len(te.load(path)["losses"])))
    try:
        with pytest.raises(Interrupted, match="after step 4 of 9"):
            run(task, resume=path, steps=9)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        assert len(run(during_step(1, digits(), lambda: signal.raise_signal(signal.SIGTERM)), resume=path).losses) == 9
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert saved == [4]


def test_a_signal_during_the_final_test_stops_it_with_the_run_whole():
    with pytest.raises(Interrupted, match="after step 2 of 2") as stopped:
        run(during_step(3, digits(steps=2), lambda: signal.raise_signal(signal.SIGTERM)))
    assert stopped.value.signal == signal.SIGTERM and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


@pytest.mark.parametrize(
    "setting", [{"steps": 10**12}, {"steps": 2.5}, {"batch_size": 10**12}, {"batch_size": 0}, {"lr": math.nan}], ids=str
)
def test_a_setting_past_its_limit_is_refused(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        digits(**setting)


def test_regression_learns_targets_that_need_float64():
    x = te.randn(200, 1)
    y = 1.7e9 + 10 * x.double()
    data = Split(Examples(x[40:], y[40:]), Examples(x[:40], y[:40]))
    assert run(tasks.Regression(nn.Linear(1, 1), data, steps=200, lr=0.05)).scores["rmse"] < 1
