"""Modules, containers and hooks. Each scenario runs on us and on PyTorch, and returns what it saw."""

import copy
from collections import OrderedDict

import pytest

import tinygrad_edu as te
from oracle import assert_both_refuse, assert_same, cases, torch
from tinygrad_edu import nn


def model_of(t):
    class Model(t.nn.Module):
        def __init__(self):
            super().__init__()
            self.body = t.nn.Sequential(t.nn.Linear(2, 2), t.nn.BatchNorm1d(2), t.nn.Tanh())
            self.again = self.body[0]
            self.scale = t.nn.Parameter(t.ones(2))
            self.register_buffer("count", t.tensor(3))
            self.register_buffer("scratch", t.ones(1), persistent=False)
            self.register_parameter("absent", None)

        def forward(self, x, shift=0):
            return self.again(self.body(x)) * self.scale + shift

    model = Model()
    for parameter in model.parameters():
        parameter.data = t.linspace(-1, 2, parameter.numel()).view(parameter.shape)
    return model


def batch_of(t):
    return t.tensor([[1.0, 2.0], [0.0, -1.0], [3.0, 0.5]], requires_grad=True)


def walking(t, model):
    walks = [model.named_parameters(), model.named_parameters("p", False), model.named_buffers()]
    walks += [model.named_children(), model.named_modules(), model.named_parameters(remove_duplicate=False)]
    order = []
    model.apply(lambda module: order.append(type(module).__name__))
    return [[name for name, _ in walk] for walk in walks], order, model.state_dict(prefix="m.")


def replacing_parts(t, model):
    model.scale, model.count, model.again = None, t.tensor(4), t.nn.Identity()
    model.absent, model.plain = t.nn.Parameter(t.ones(1)), t.ones(1)
    del model.body[1]
    return model.state_dict(), model.get_parameter("body.0.bias"), hasattr(model, "nothing")


def converting(t, model):
    model(batch_of(t)).sum().backward()
    weight = model.scale
    return model.double().state_dict(), model.scale.grad, model.scale is weight, model.scratch


def freezing_and_clearing(t, model):
    model.body.requires_grad_(False).eval()
    model(batch_of(t)).sum().backward()
    model.zero_grad(set_to_none=False)
    return [p.grad for p in model.parameters()], [module.training for module in model.modules()]


def loading_in_part(t, model):
    weight = model.scale
    keys = model.load_state_dict({"scale": t.zeros(2, dtype=t.float64), "other": t.ones(1)}, strict=False)
    return "body.0.bias" in keys.missing_keys, keys.unexpected_keys, weight, weight.requires_grad


def copying(t, model):
    twin = copy.deepcopy(model)
    twin.again.weight.data.mul_(2)
    return twin.again is twin.body[0], twin(batch_of(t)), model(batch_of(t))


def forward_hooks(t, model):
    handles = [
        model.register_forward_pre_hook(lambda module, args: args[0] * 2),
        model.body.register_forward_hook(lambda module, args, output: output + args[0]),
        model.body.register_forward_hook(lambda module, args, output: None),
    ]
    hooked = model(batch_of(t), shift=1)
    for handle in handles:
        handle.remove()
    return hooked, model(batch_of(t))


def backward_hooks(t, model):
    seen, x = [], batch_of(t)
    model.body[2].register_full_backward_hook(lambda module, dxs, dys: (dxs[0] * 2,))
    model.register_full_backward_hook(lambda module, dxs, dys: seen.append((dxs, dys)))
    (model(x, 1.0) ** 2).sum().backward()
    (model(x.detach()) ** 2).sum().backward()
    return seen, x.grad, model.again.weight.grad


def clipping(t, model):
    results = []
    for clip, limit in [("norm_", [1e3]), ("norm_", [0.5]), ("norm_", [0.5, "inf"]), ("value_", [0.1])]:
        model.zero_grad()
        (model(batch_of(t)) ** 2).sum().backward()
        total = getattr(t.nn.utils, f"clip_grad_{clip}")(model.parameters(), *limit)
        results.append((total, [p.grad for p in model.parameters()]))
    return results


def as_one_vector(t, model):
    t.nn.utils.vector_to_parameters(t.nn.utils.parameters_to_vector(model.parameters()) * 2, model.parameters())
    return model.state_dict()


def containers(t, model):
    layers = t.nn.ModuleList([t.nn.PReLU(init=0.1)])
    layers += [t.nn.PReLU(init=0.2), t.nn.PReLU(init=0.3)]
    layers.insert(1, t.nn.PReLU(init=0.4))
    layers[-1] = layers.pop(0)
    named = t.nn.Sequential(OrderedDict(a=layers[0], b=t.nn.Tanh(), c=layers[1])).append(layers[2])
    table = t.nn.ModuleDict({"z": layers[0], "a": layers[1]})
    table.update(t.nn.ModuleDict([["m", layers[2]]]))
    weights, lookup = t.nn.ParameterList([t.ones(1)]).append(model.scale), t.nn.ParameterDict({"w": t.ones(1)})
    parts = [layers, layers[1:], named, named[1:], table, weights, lookup, layers + layers, named + named]
    return [part.state_dict() for part in parts], "a" in table, list(table), named(-t.ones(1)), len(named)


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("scenario", [
    walking, replacing_parts, converting, freezing_and_clearing, loading_in_part, copying, forward_hooks,
    backward_hooks, clipping, as_one_vector, containers,
])  # fmt: skip
def test_modules_behave_like_pytorchs(scenario):
    assert_same(scenario(te, model_of(te)), scenario(torch, model_of(torch)))


@cases("""
    nn.Module()(1)
    m = nn.Linear(1, 1); m.weight = t.ones(1, 1); m
    nn.Module().register_buffer("a.b", t.ones(1))
    nn.Module().register_buffer("train", t.ones(1))
    nn.Linear(1, 1).register_buffer("weight", t.ones(1))
    nn.Sequential([nn.ReLU()])
    nn.Sequential(nn.ReLU)
    nn.Sequential()[0]
    nn.Linear(1, 1).to(t.long)
    nn.Linear(1, 1).train(t.ones(1))
    nn.Linear(1, 1).load_state_dict({})
    nn.Linear(1, 1).load_state_dict("model.pt")
    nn.Parameter(t.arange(2))
""")
def test_misuse_raises_the_kind_of_error_that_pytorch_does(line):
    assert_both_refuse(line)


def test_a_state_that_does_not_fit_is_named_and_changes_nothing():
    layer = nn.Linear(2, 1)
    before = layer.weight.tolist()
    with pytest.raises(RuntimeError, match=r"bias has shape \(1,\) in the model, and is \(3,\)"):
        layer.load_state_dict({"weight": te.ones(1, 2), "bias": te.ones(3)})
    assert layer.weight.tolist() == before


def test_a_forgotten_super_init_is_named():
    class Model(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    with pytest.raises(AttributeError, match=r"super\(\).__init__\(\)"):
        Model()


def test_an_attribute_error_inside_a_property_is_not_hidden():
    class Model(nn.Module):
        @property
        def width(self):
            return self.misspelt

    with pytest.raises(AttributeError, match="misspelt"):
        _ = Model().width


def test_a_module_cannot_become_a_part_of_itself():
    model = nn.Sequential(nn.Sequential(nn.Linear(2, 2)))
    with pytest.raises(ValueError, match=r"`parent`.*part of itself \(parent.0.0\)"):
        model[0][0].parent = model
    with pytest.raises(ValueError, match="part of itself"):
        model.append(model)
    model[0][0].parent = [model]
    assert list(model.state_dict()) == ["0.0.weight", "0.0.bias"]
