"""Two copies of one program, of which one is compiled, go through the same random changes and must stay alike."""

import copy
from contextlib import ExitStack, nullcontext

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.utils.checkpoint import checkpoint

F = te.nn.functional


class Program:
    def __init__(self, wrap):
        te.manual_seed(0)
        self.model = nn.Sequential(
            nn.Linear(4, 12, False), nn.BatchNorm1d(12), nn.Tanh(), nn.Dropout(), nn.Linear(12, 3)
        ).double()
        self.optimizers = [
            te.optim.SGD(self.model.parameters(), 0.05, 0.9),
            te.optim.AdamW(self.model[4].parameters(), 0.01, eps=1e-3),
        ]
        self.options = {"gain": 1.0, "optimizer": 0, "clears": True, "peeks": False, "keeps": False, "saves": False}
        self.shared, self.data = np.ones(4), te.randn(40, 4).double()
        self.seen, self.waiting, self.hooks = [], [], ExitStack()
        self.saved = copy.deepcopy(self.model.state_dict())
        self.random = te.get_rng_state()
        self.step, self.forward, self.module = wrap(self._step), wrap(self._forward), wrap(self.model)

    def _forward(self, x, y):
        x = x * te.from_numpy(self.shared) * self.options["gain"]
        logits = checkpoint(self.model, x) if self.options["saves"] else self.model(x)
        if self.options["keeps"]:
            self.seen.append(logits[0])
        if self.options["peeks"] and logits.sum().item() > 0:
            logits = logits.clone().mul_(0.5)
        return F.cross_entropy(logits, y)

    def _step(self, x, y):
        self.model.zero_grad(self.options["clears"])
        (loss := self._forward(x, y)).backward()
        self.optimizers[self.options["optimizer"]].step()
        return loss

    def batch(self, at, rows):
        return self.data[at : at + rows], te.randint(3, (rows,))

    def do(self, action):
        te.set_rng_state(self.random)
        try:
            action(self)
        except (RuntimeError, IndexError) as error:
            self.seen.append(len(type(error).__name__ + str(error)[:25]))
        self.random = te.get_rng_state()

    def state(self):
        grads = [-1 if x._grad is None else x._grad.clone() for x in self.model.parameters()]
        everything = [*self.seen, *self.model.state_dict().values(), *grads, self.random]
        return [np.array(x.tolist() if te.is_tensor(x) else x) for x in everything]


HOOKS = [
    lambda p: p.model[2].register_forward_hook(lambda module, args, y: p.seen.append(y.detach())),
    lambda p: p.model[0].register_forward_pre_hook(lambda module, args: args[0].flip(1)),
    lambda p: p.model[2].register_full_backward_hook(lambda module, dx, dy: (dx[0] * 0.5,)),
    lambda p: p.model[4].weight.register_hook(lambda grad: p.seen.append(grad.sum().item())),
]
CHANGES = [
    lambda p: p.model.train(not p.model.training),
    lambda p: p.model[0].requires_grad_(not p.model[0].weight.requires_grad),
    lambda p: p.model.load_state_dict(p.saved),
    lambda p: setattr(p.model[4].weight, "data", te.randn(3, 12).double()),
    lambda p: p.model[4].bias.detach().numpy().fill(0.25),
    lambda p: setattr(p.model[3], "p", 0.7 - p.model[3].p),
    lambda p: p.shared.__imul__(-1.25),
    lambda p: (
        p.optimizers[0].param_groups[0].update(lr=0.01, momentum=0.9 - p.optimizers[0].param_groups[0]["momentum"])
    ),
    lambda p: p.optimizers[1].state.clear(),
    lambda p: p.seen.append(p.model[4].weight._grad if p.model[4].weight._grad is not None else 0),
    lambda p: p.model.zero_grad(),
    lambda p: p.hooks.close(),
]
ROWS, PLACE, TIMES = st.sampled_from([6, 6, 6, 3]), st.integers(0, 30), st.integers(1, 4)


class Twins(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.programs = Program(lambda function: function), Program(te.compile)

    def both(self, action, times=1):
        for program in self.programs * times:
            program.do(action)

    @rule(at=PLACE, rows=ROWS, times=TIMES)
    def train(self, at, rows, times):
        self.both(lambda p: p.seen.append(p.step(*p.batch(at, rows))), times)

    @rule(at=PLACE, times=TIMES, whole=st.booleans())
    def train_with_backward_outside(self, at, times, whole):
        def action(p):
            x, y = p.batch(at, 6)
            (p.forward(x, y) if whole else F.cross_entropy(p.module(x), y)).backward()
            p.optimizers[0].step(), p.model.zero_grad()

        self.both(action, times)

    @rule(at=PLACE, has_graph=st.booleans())
    def evaluate(self, at, has_graph):
        def action(p):
            with nullcontext() if has_graph else te.no_grad():
                p.waiting.append(p.forward(*p.batch(at, 6)))
            p.seen.append(p.waiting[-1])

        self.both(action)

    @rule()
    def run_an_earlier_backward(self):
        self.both(lambda p: p.waiting.pop().backward())

    @rule()
    def pass_a_stray_label(self):
        self.both(lambda p: p.step(p.data[:6], te.arange(6)))

    @rule(name=st.sampled_from(["optimizer", "clears", "peeks", "keeps", "saves"]))
    def flip_an_option(self, name):
        self.both(lambda p: p.options.update({name: not p.options[name]}))

    @rule(gain=st.floats(0.5, 2))
    def change_a_number(self, gain):
        self.both(lambda p: p.options.update(gain=gain))

    @rule(seed=st.integers(0, 3))
    def seed(self, seed):
        self.both(lambda p: te.manual_seed(seed))

    @rule(hook=st.sampled_from(HOOKS))
    def add_a_hook(self, hook):
        self.both(lambda p: p.hooks.enter_context(hook(p)))

    @rule(at=PLACE)
    def train_under_an_override(self, at):
        with te.override(te.tanh, te.sigmoid):
            self.train(at, 6, 2)

    @rule(change=st.sampled_from(CHANGES))
    def change(self, change):
        self.both(change)

    @invariant()
    def they_are_alike(self):
        for eager, compiled in zip(*(program.state() for program in self.programs), strict=True):
            np.testing.assert_allclose(compiled, eager, rtol=1e-7, atol=1e-9)


@pytest.mark.filterwarnings("ignore:te.compile has found nothing")
def test_no_sequence_of_changes_tells_them_apart(replay_on_numpy, replays):
    limits = {"max_examples": 25, "stateful_step_count": 30, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(Twins, settings=settings(derandomize=True, deadline=None, database=None, **limits))
    assert len(replays) > 100
