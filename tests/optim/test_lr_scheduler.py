import copy

import numpy as np
import pytest

import tinygrad_edu as te
from oracle import cases, evaluate, torch

TABLE = """
    LambdaLR(o, [lambda step: 0.9**step, lambda step: min(step / 5, 1)])
    StepLR(o, 3, 0.5)
    MultiStepLR(o, [0, 2, 7, 7])
    ExponentialLR(o, 0.9)
    ConstantLR(o)
    ConstantLR(o, 0.5, 0)
    LinearLR(o)
    LinearLR(o, 1.0, 0.0, 10)
    PolynomialLR(o, 12, 2.0)
    CosineAnnealingLR(o, 6, 0.01)
    CosineAnnealingWarmRestarts(o, 4)
    CosineAnnealingWarmRestarts(o, 2, 2, 0.01)
    OneCycleLR(o, [1.0, 2.0], 20)
    OneCycleLR(o, 1.0, epochs=4, steps_per_epoch=5, anneal_strategy="linear", cycle_momentum=False)
    SequentialLR(o, [LinearLR(o, 0.1, total_iters=4), CosineAnnealingLR(o, 10), StepLR(o, 2)], [4, 12])
    ReduceLROnPlateau(o, patience=1, cooldown=2, min_lr=[0.005, 0])
    ReduceLROnPlateau(o, "max", 0.5, 0, 0.3, "abs")
"""


def start(t, line, state=None):
    groups = [{"params": [t.zeros(1, requires_grad=True)], "lr": rate} for rate in (1.0, 0.2)]
    optimizer, module = t.optim.Adam(groups), t.optim.lr_scheduler
    if state:
        optimizer.load_state_dict(state)
    return evaluate(t, line, o=optimizer, **{name: getattr(module, name) for name in module.__all__})


def history(scheduler, steps):
    rows = []
    for step in steps:
        groups = scheduler.optimizer.param_groups
        rows.append([*(group["lr"] for group in groups), groups[0]["betas"][0]])
        scheduler.optimizer.step()
        scheduler.step(*[np.sin(step)] * ("Plateau" in type(scheduler).__name__))
        assert scheduler.get_last_lr() == [group["lr"] for group in groups]
    return rows


@cases(TABLE)
def test_rates_follow_pytorchs(line):
    ours, theirs = (history(start(t, line), range(19)) for t in (te, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


@cases(TABLE)
def test_a_resumed_schedule_continues(line):
    first, resumed = start(te, line), start(te, line)
    history(first, range(5))
    resumed.load_state_dict(copy.deepcopy(first.state_dict()))
    assert history(resumed, range(5, 19)) == history(first, range(5, 19))


@pytest.mark.parametrize("order", ["optimizer first", "scheduler first", "scheduler made in between"])
@cases(TABLE)
def test_resuming_keeps_a_rate_that_was_set_by_hand(line, order):
    first = start(te, line)
    history(first, range(5))
    first.optimizer.param_groups[0]["lr"] = 0.0123
    of_optimizer, of_scheduler = copy.deepcopy((first.optimizer.state_dict(), first.state_dict()))
    resumed = start(te, line, of_optimizer if order == "scheduler made in between" else None)
    if order == "optimizer first":
        resumed.optimizer.load_state_dict(of_optimizer)
    resumed.load_state_dict(of_scheduler)
    if order == "scheduler first":
        resumed.optimizer.load_state_dict(of_optimizer)
    rates = history(resumed, range(5, 19))
    assert rates[0][0] == 0.0123
    assert rates == history(first, range(5, 19))


def test_a_rate_that_is_set_between_the_two_loads_stays():
    first, resumed = start(te, "StepLR(o, 3)"), start(te, "StepLR(o, 3)")
    resumed.optimizer.load_state_dict(first.optimizer.state_dict())
    resumed.optimizer.param_groups[0]["lr"] = 0.5
    resumed.load_state_dict(first.state_dict())
    assert resumed.optimizer.param_groups[0]["lr"] == 0.5


def test_the_table_has_every_scheduler():
    assert [name for name in te.optim.lr_scheduler.__all__ if f"{name}(" not in TABLE] == ["LRScheduler"]


def test_warm_restarts_take_a_fractional_epoch():
    line = "s = CosineAnnealingWarmRestarts(o, 2, 2); s.step(3.25); s.get_last_lr()"
    assert start(te, line) == pytest.approx(start(torch, line))


def test_two_schedules_multiply():
    slow, fast = start(te, "ExponentialLR(o, 0.5), StepLR(o, 2, 0.1)")
    for _ in range(2):
        slow.step()
        fast.step()
    assert fast.get_last_lr() == pytest.approx([0.025, 0.005])


def test_last_epoch_resumes_without_repeating_a_decay():
    first = start(te, "StepLR(o, 2, 0.5)")
    history(first, range(2))
    assert te.optim.lr_scheduler.StepLR(first.optimizer, 2, 0.5, last_epoch=1).get_last_lr() == [0.5, 0.1]
