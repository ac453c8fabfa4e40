"""Looking changes nothing: no tensor, gradient, module or random number, and unasked it runs none of a user's code."""

import base64
import copy
import gzip
import json
import re
import threading

import pytest

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.inspection.graph import calls
from tinygrad_edu.utils.checkpoint import checkpoint


class Observer:
    """An op that keeps a running range, as those for quantization do, and whose backward adds to a `.grad` itself."""

    def __init__(self):
        self.runs, self.largest, self.gain = [], te.zeros(()), te.ones((), requires_grad=True)
        observer = self

        class Observed(te.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                observer.runs.append("forward")
                observer.largest.lerp_(x.abs().max().float(), 0.5)
                return x * 1

            @staticmethod
            def backward(ctx, dy):
                observer.runs.append("backward")
                observer.largest.detach().numpy()[...] += 1
                with te.enable_grad():
                    (observer.gain * dy.sum().float()).backward()
                return dy

        self.weight = te.ones(100, requires_grad=True)
        self.loss = (Observed.apply(self.weight * 2) + 1).sum()

    def is_as_after_forward(self):
        return self.largest.item() == 1 and self.gain.grad is None and self.weight.grad is None


def answers_in(page):
    return json.loads(gzip.decompress(base64.b64decode(re.search(r'data-scene="(.*?)"', page)[1])))


@pytest.mark.parametrize("subject", [lambda loss: loss, te.BackwardStepper], ids=["loss", "stepper"])
def test_drawing_and_saving_run_no_function_of_ones_own(subject):
    observer = Observer()
    view = te.explore(subject(observer.loss))
    view.to_svg(), te.graph(observer.loss).to_svg()
    page = answers_in(view.to_html())
    (suspect,) = page["scene"]["suspects"]
    assert f'check {{"id":{suspect}}}' not in page["answers"]
    assert observer.runs == ["forward"] and observer.is_as_after_forward()


def check_own_op(view):
    (suspect,) = view._session.suspects()
    return view._answer("check", {"id": suspect})


ASKING = {
    "gradients": lambda o: te.explore(o.loss, gradients=True).to_html(),
    "why": lambda o: te.why_no_grad(o.loss, o.weight),
    "check": lambda o: check_own_op(te.explore(o.loss)),
}


@pytest.mark.parametrize("question", ASKING)
def test_what_a_function_changes_when_it_is_asked_about_is_put_back(question):
    observer = Observer()
    ASKING[question](observer)
    assert "backward" in observer.runs and observer.is_as_after_forward()
    observer.loss.backward()
    assert observer.weight.grad.tolist() == [2] * 100 and observer.gain.grad.item() == 100


def test_a_page_has_the_checks_and_steps_that_were_asked_for_before():
    stepper = te.BackwardStepper(Observer().loss)
    view = te.explore(stepper)
    early = answers_in(view.to_html())
    assert len(early["scene"]["backward"]["steps"]) == 2
    stepper.run()
    verdict, late = check_own_op(view), answers_in(view.to_html())
    assert len(late["scene"]["backward"]["steps"]) == len(stepper)
    assert verdict["ok"] is True and verdict in late["answers"].values()


def test_saving_a_page_does_not_run_a_checkpointed_function_again():
    runs = []
    loss = checkpoint(lambda x: (runs.append(1), x.sin())[1], te.ones(3, requires_grad=True)).sum()
    te.explore(loss).to_html()
    assert runs == [1]


@pytest.mark.parametrize("hooked", ["tensor", "module"])
def test_no_gradient_is_shown_that_a_hook_would_change(hooked):
    weight, layer = te.full((2,), 2.0, requires_grad=True), nn.Identity()
    if hooked == "module":
        layer.register_full_backward_hook(lambda _, dxs, dys: (dxs[0] * 0,))
    hidden = layer(weight * 7)
    if hooked == "tensor":
        hidden.register_hook(lambda grad: grad * 0)
    loss = (hidden * 19).sum()
    view = te.explore(loss, gradients=True)
    words = " ".join(re.findall(r">([^<]+)<", view.to_svg()))
    assert "133" not in words and "A hook" in words
    assert "A hook" in view._answer("steps", {"first": 0, "last": 4})["error"]
    assert "133" not in json.dumps(answers_in(te.explore(te.BackwardStepper(loss)).to_html())["scene"]["backward"])
    assert te.why_no_grad(loss, weight).kind == "hooked"


class Restless(nn.Module):
    """Changes all that a forward pass can."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout())
        self.register_buffer("mean", te.zeros(3))
        self.memory, self.count = te.zeros(4, 3), 0

    def forward(self, x):
        self.layers[1].weight.data.clamp_(-0.1, 0.1)
        y = self.layers(x)
        self.memory += y
        self.mean, self.count = y.detach().mean(0), self.count + 1
        return self.memory * y


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: m.forward, lambda m: lambda x: m(x).sum()])
def test_exploring_a_model_leaves_it_and_its_input(wrap, device):
    model, x = Restless().to(device), te.randn(4, 3, device=device)
    model.memory = model.memory.to(device)
    earlier = model.layers[1](x).sum()
    twin, before, state = copy.deepcopy(model), x.clone(), te.get_rng_state()
    te.explore(wrap(model), x).to_html()
    assert all(te.equal(a, b) for a, b in zip(model.state_dict().values(), twin.state_dict().values()))
    assert te.equal(x, before) and te.equal(te.get_rng_state(), state)
    assert model.count == 0 and not model.memory.any() and not model.memory.requires_grad
    earlier.backward()  # What it saved does not count as changed.


def test_the_picture_is_of_the_call_as_it_ran():
    layer, x = nn.Linear(2, 1, bias=False), te.tensor([[-5.0, 3.0]])
    view = te.explore(nn.Sequential(nn.ReLU(inplace=True), layer), x, gradients=True)
    steps = answers_in(view.to_html())["scene"]["backward"]["steps"]
    assert steps[-1]["sent"][0]["grad"]["numbers"] == [0, 3] and x.tolist() == [[-5, 3]]


def test_exploring_a_whole_step_trains_nothing():
    model = nn.Linear(2, 1)
    optimizer = te.optim.Adam(model.parameters(), 0.1)
    scheduler, before = te.optim.lr_scheduler.ExponentialLR(optimizer, 0.5), model.weight.tolist()

    def step(x):
        optimizer.zero_grad()
        (loss := model(x).sum()).backward()
        optimizer.step(), scheduler.step()
        return loss

    model.bias.grad = kept = te.ones(1)
    te.explore(step, te.ones(2))
    assert model.weight.tolist() == before and model.weight.grad is None and model.bias.grad is kept
    assert not any(optimizer.state.values()) and optimizer.param_groups[0]["lr"] == 0.1 and scheduler.last_epoch == 0


def test_a_model_that_raises_is_left_as_it_was():
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(5, 1))
    assert "3 != 5" in repr(te.explore(model, te.randn(4, 3)))
    assert model[0].num_batches_tracked.item() == 0


@pytest.mark.parametrize("run", [te.explore, lambda model, x: checkpoint(model, x).sum().backward()])
def test_no_other_threads_random_numbers_are_drawn_again(run):
    drawn = []

    def model(x):
        other = threading.Thread(target=lambda: drawn.append(te.rand(4).tolist()))
        other.start(), other.join()
        return x * x

    run(model, te.ones(2, requires_grad=True))
    drawn.append(te.rand(4).tolist())
    assert len(set(map(tuple, drawn))) == len(drawn)


def test_a_generator_of_ones_own_is_not_moved():
    generator = te.Generator().manual_seed(3)
    te.explore(lambda x: x * te.rand(2, generator=generator), te.ones(2, requires_grad=True))
    assert te.equal(generator.get_state(), te.Generator().manual_seed(3).get_state())


@pytest.mark.parametrize("look", [te.graph, te.explore, te.BackwardStepper, lambda loss: te.why_no_grad(loss, loss)])
def test_a_graph_past_the_limit_is_refused(look, monkeypatch):
    monkeypatch.setattr(calls, "MOST_NODES", 50)
    with pytest.raises(ValueError, match=r"more than 50 nodes.*loss\.item\(\)"):
        look(sum([te.ones((), requires_grad=True)] * 60))
