"""The debugging tools show all of the model that they are given, and vouch only for what they have checked."""

import pytest

import tinygrad_edu as te
from tinygrad_edu import nn


def passing_on(forward):
    """An op whose rule hands the gradient on as it is, which is right only where the slope is 1."""

    class PassingOn(te.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return forward(x)

        @staticmethod
        def backward(ctx, dy):
            return dy

    return PassingOn.apply


@pytest.mark.parametrize("forward", [te.relu, te.abs, lambda x: x.clamp(max=1), lambda x: x.clamp(max=30)])
def test_no_check_passes_on_inputs_that_are_not_those_of_forward(forward):
    te.manual_seed(1)
    layer = nn.Linear(6, 40)
    stepper = te.BackwardStepper(passing_on(forward)(layer(100 * te.randn(10, 6))).mean())
    stepper.run(), stepper.seek(2)
    assert stepper.check().ok is False
    te.optim.Adam(layer.parameters()).step()
    assert not stepper.check()


@pytest.mark.parametrize("op", [te.rsqrt, te.log, te.reciprocal, te.sqrt])
@pytest.mark.parametrize("place", [1e-2, 1e-3])
def test_a_steep_function_is_checked_near_its_pole(op, place):
    stepper = te.BackwardStepper(op(te.tensor([place], requires_grad=True)).sum())
    stepper.seek(2)
    assert stepper.check().ok is True


def test_why_no_grad_names_a_list_of_tensors_and_paths_that_cancel():
    w, other = te.ones(2, requires_grad=True), te.ones((), requires_grad=True)
    assert te.why_no_grad(te.tensor([w[0], w[1]]).prod() * other, w).kind == "detached"
    h = w.exp()
    reason = te.why_no_grad((h - h).sum(), w)
    assert reason.kind == "zero" and "cancels" in reason.message


@pytest.mark.parametrize("holder", [lambda x: [x], lambda x: (x,), lambda x: {0: x}])
def test_why_no_grad_sees_a_layer_that_no_optimizer_will_get(holder):
    class Hiding(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = holder(nn.Linear(2, 1))

        def forward(self, x):
            return self.inner[0](x)

    model = Hiding()
    assert te.why_no_grad(model(te.ones(2)).sum(), model.inner[0].bias).kind == "unlisted"


class Autoencoder(nn.Module):
    def __init__(self, pack):
        super().__init__()
        self.encoder, self.to_mean, self.to_spread, self.pack = nn.Linear(2, 4), nn.Linear(4, 1), nn.Linear(4, 1), pack

    def forward(self, x, *, gain=1.0):
        code = self.encoder(x)
        return self.pack(self.to_mean(code) * gain, self.to_spread(code))


@pytest.mark.parametrize("pack", [lambda a, b: (a, b), lambda a, b: {"a": a, "more": [b]}])
@pytest.mark.parametrize("frozen", ["encoder", "to_spread", ""])
def test_every_result_frozen_layer_and_keyword_is_drawn(pack, frozen):
    model = Autoencoder(pack)
    model.get_submodule(frozen).requires_grad_(False)
    picture = te.explore(model, te.ones(2), gain=0.375).to_svg()
    assert [name for name in ("encoder", "to_mean", "to_spread", "0.375") if name not in picture] == []


def test_a_shared_module_goes_by_the_path_that_it_was_called_through():
    shared = nn.Sigmoid()
    model = nn.Sequential(*(nn.Sequential(nn.Linear(2, 2), shared) for _ in range(2)))
    stepper = te.BackwardStepper(model(te.ones(2)).sum())
    stepper.break_at(module="1.1")
    assert stepper.run().module == "1.1"
    assert [step.module for step in stepper if step.op == "sigmoid"] == ["0.1"]


def test_a_profile_can_be_explored():
    with te.profile() as profile:
        te.ones(8).exp()
    assert "exp" in te.explore(profile).to_svg()


def test_a_pytorch_module_among_the_variables_is_passed_over():
    theirs = pytest.importorskip("torch").nn.Linear(1, 1)
    weight = te.ones(1, requires_grad=True)
    assert te.graph(weight.sum()).nodes[0].name == "weight" and theirs.weight.grad is None
