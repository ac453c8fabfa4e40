import math
import signal
import threading

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.datasets import Examples, Split, Text
from tinygrad_edu.training import Interrupted, loop, tasks, train
from tinygrad_edu.training.baselines import linear_regression
from tinygrad_edu.training.models import GPT, cnn, mlp


def pictures(device="cpu", steps=8):
    """Dropout draws random numbers, and BatchNorm keeps buffers: a checkpoint needs both."""
    digits = te.datasets.digits()
    parts = (Examples(x[:100].view(-1, 1, 8, 8), y[:100]) for x, y in (digits.train, digits.test))
    model = nn.Sequential(nn.Dropout(0.1), cnn(1, 8, 8)).to(device)
    return tasks.Classification(model, Split(*parts, digits.classes), steps=steps, batch_size=10)


def letters(device="cpu", steps=8):
    text = Text("the quick brown fox jumps over the lazy dog. " * 10)
    return tasks.NextCharacter(GPT(len(text.alphabet), 8, 16, 1, 2).to(device), text, steps=steps, lr=1e-2)


def in_the_middle_of_step(number, task, action):
    """Between two parameters' gradients."""
    calls = iter(range(1, 10_000))
    list(task.model.parameters())[-1].register_hook(lambda grad: action() if next(calls) == number else None)


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.fixture(autouse=True)
def ctrl_c_works():
    """Tests that were started in the background inherit "ignore"."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_digits_reaches_96_percent(device):
    task = tasks.digits()
    task.model.to(device)
    result = train(task, progress=False)
    guesses = task.model(task.data.test.inputs.to(device)).argmax(1).numpy(force=True)
    assert result.scores["accuracy"] == np.mean(guesses == task.data.test.targets.numpy()) >= 0.96


def test_50_steps_give_pytorchs_losses(device, torch):
    task = tasks.digits()
    task.model.to(device)
    twin = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10))
    twin.load_state_dict({name: torch.tensor(x.tolist()) for name, x in task.model.state_dict().items()})
    te.manual_seed(1)
    batches = [[torch.tensor(x.tolist()) for x in task.batch()] for _ in range(50)]
    te.manual_seed(1)
    ours = train(task, steps=50, progress=False).losses

    groups = [
        {"params": [twin[0].weight, twin[2].weight], "weight_decay": 0.1},
        {"params": [twin[0].bias, twin[2].bias]},
    ]
    optimizer, theirs = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0), []
    rates = [0.005, 0.01, *(0.0055 + 0.0045 * np.cos(np.arange(48) / 48 * np.pi))]
    for (inputs, targets), rate in zip(batches, rates, strict=True):
        for group in optimizer.param_groups:
            group["lr"] = float(rate)
        optimizer.zero_grad()
        (loss := torch.nn.functional.cross_entropy(twin(inputs), targets)).backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 1.0)
        optimizer.step()
        theirs.append(loss.item())
    assert theirs[-1] < theirs[0] / 3
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("make", [pictures, letters])
def test_a_run_resumed_after_ctrl_c_is_the_same_bit_for_bit(make, device, tmp_path):
    te.manual_seed(1)
    whole = train(make(device), checkpoint=tmp_path / "whole", progress=False)

    te.manual_seed(1)
    in_the_middle_of_step(3, task := make(device), press_ctrl_c)
    with pytest.raises(Interrupted, match="after step 3 of 8"):
        train(task, checkpoint=tmp_path / "parts", progress=False)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    te.manual_seed(2)  # The new task's weights and random state must all give way to the checkpoint's.
    resumed = train(make(device), resume=tmp_path / "parts", progress=False)
    assert (resumed.losses, resumed.scores) == (whole.losses, whole.scores)
    ends = [te.load(tmp_path / name) for name in ("whole", "parts")]
    assert all(te.equal(ends[0]["model"][name], x) for name, x in ends[1]["model"].items())


def test_a_second_ctrl_c_stops_at_once_and_keeps_the_last_whole_step(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)
    in_the_middle_of_step(3, task := letters(), lambda: press_ctrl_c() or press_ctrl_c())
    with pytest.raises(KeyboardInterrupt) as stop:
        train(task, checkpoint=tmp_path / "run", progress=False)
    assert not isinstance(stop.value, Interrupted) and len(te.load(tmp_path / "run")["losses"]) == 2


def test_training_works_outside_the_main_thread():
    results = []
    thread = threading.Thread(target=lambda: results.append(train(letters(), progress=False)))
    thread.start()
    thread.join()
    assert len(results[0].losses) == 8


def test_a_finished_run_can_be_tested_again_or_made_longer(tmp_path):
    first = train(letters(), checkpoint=tmp_path / "a", progress=False)
    assert train(letters(), resume=tmp_path / "a", progress=False).scores == first.scores
    longer = train(letters(), steps=12, resume=tmp_path / "a", checkpoint=tmp_path / "b", progress=False)
    assert len(longer.losses) == 12 and longer.losses[:8] == first.losses
    assert len(te.load(tmp_path / "a")["losses"]) == 8
    with pytest.raises(ValueError, match="at least 8, which the checkpoint"):
        train(letters(), steps=5, resume=tmp_path / "a")


def test_a_checkpoint_is_not_overwritten_or_resumed_by_another_run(tmp_path):
    train(letters(), checkpoint=tmp_path / "a", progress=False)
    before = (tmp_path / "a").read_bytes()
    with pytest.raises(FileExistsError, match="already exists"):
        train(letters(), checkpoint=tmp_path / "a")
    other = letters()
    other.data.train[5] += 1
    with pytest.raises(ValueError, match="other data"):
        train(other, resume=tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == before
    te.save(other.model.state_dict(), tmp_path / "weights")
    with pytest.raises(ValueError, match="not a training checkpoint"):
        train(other, resume=tmp_path / "weights")
    with pytest.raises(OSError, match="does not exist"):
        train(other, checkpoint=tmp_path / "absent" / "a")


def test_a_loss_that_is_not_finite_stops_the_run_before_the_update():
    task = pictures()
    task.data.train.inputs.fill_(math.nan)
    with pytest.raises(RuntimeError, match="loss is nan at step 1"):
        train(task, progress=False)
    assert all(parameter.isfinite().all() for parameter in task.model.parameters())


@pytest.mark.parametrize("length", [5, 17, 45])
def test_every_held_out_character_is_scored_once(length):
    task = letters()
    test = task.data.test = task.data.test[:length]
    losses = [
        -task.model(test[None, (place - 1) // 8 * 8 : place])[0, -1].log_softmax(0)[test[place]].item()
        for place in range(1, length)
    ]
    assert task.evaluate()["loss"] == pytest.approx(np.mean(losses), rel=1e-5)


def test_a_gpt_learns_a_sentence():
    train(task := letters(steps=200), progress=False)
    assert task.sample(10, "the quick b") == "the quick brown fox j"
    with pytest.raises(ValueError, match="too short"):
        tasks.NextCharacter(task.model, Text("short"))


def test_the_baseline_is_scikit_learns_linear_regression():
    from sklearn.linear_model import LinearRegression

    category = nn.functional.one_hot(te.randint(3, (25_000,))).float()
    x = te.cat([te.randn(25_000, 2) + 5, category], 1)
    y = x @ te.randn(5, 1) + x[:, :1] ** 2
    expected = LinearRegression().fit(x.double().numpy(), y.double().numpy()).predict(x[:50].double().numpy())
    np.testing.assert_allclose(linear_regression(Examples(x, y), x[:50]).numpy(), expected, atol=1e-5)


def test_regression_is_scored_in_the_targets_units():
    x = te.randn(1200, 2)
    y = 1e6 + 1e3 * x.prod(1, keepdim=True)
    data = Split(Examples(x[200:], y[200:]), Examples(x[:200], y[:200]))
    scores = train(tasks.Regression(mlp(2, 32, 1), data, steps=300, lr=2e-2), progress=False).scores
    assert 10 < scores["rmse"] < 300 < 700 < scores["linear_rmse"] < 1300
