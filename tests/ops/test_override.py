"""The table of ops: one way to change an entry, and one node for each layer."""

import pytest

import tinygrad_edu as te
import tinygrad_edu.nn.functional as F
from tinygrad_edu import nn
from tinygrad_edu.ops.trigonometry import Tanh


def test_an_override_holds_under_every_name_of_the_op():
    x = te.tensor([-1.0, 2.0])
    with te.override(te.relu, lambda x: te.where(x > 0, x, 0.5 * x)):
        for relu in (te.relu, te.Tensor.relu, F.relu, nn.ReLU()):
            assert relu(x).tolist() == [-0.5, 2]
    assert x.relu().tolist() == [0, 2]


def test_an_override_holds_for_an_operator_and_for_out():
    a, out = te.tensor([3.0]), te.zeros(1)
    with te.override(te.mul, lambda a, b: a + b):
        assert [(a * 2).item(), (2 * a).item(), te.mul(a, a, out=out).item(), out.item()] == [5, 5, 6, 6]


def test_overrides_stack_and_each_can_be_removed():
    x = te.tensor(0.0)
    first = te.override(te.exp, lambda x: te.exp(x) + 1)
    with te.override(te.exp, lambda x: te.exp(x) * 10, when=lambda x: x.ndim == 0):
        assert (x.exp().item(), x[None].exp().item()) == (20, 2)
        first.remove()
        assert x.exp() == 10 and "no longer" in repr(first)
    assert x.exp() == 1


def test_a_rule_can_be_overridden_alone():
    x = te.tensor(0.0, requires_grad=True)
    with te.override(Tanh.backward, lambda ctx, dy: 7 * dy):
        x.tanh().backward()
    x.tanh().backward()
    assert x.grad == 7 + 1


def test_a_compiled_function_follows_an_override():
    compiled, x = te.compile(lambda x: x.exp() + 1), te.zeros(2)
    for _ in range(3):
        assert compiled(x).tolist() == [2, 2]
    with te.override(te.exp, lambda x: x + 5):
        assert compiled(x).tolist() == [6, 6]
    assert compiled(x).tolist() == [2, 2]


@pytest.mark.parametrize(("op", "function"), [(nn.ReLU, abs), ("relu", abs), (te.relu, 3)])
def test_what_cannot_be_overridden_is_refused(op, function):
    with pytest.raises(TypeError, match="te.relu"):
        te.override(op, function)


LAYERS = {
    "linear": lambda: nn.Linear(6, 3),
    "linear without a bias": lambda: nn.Linear(6, 3, bias=False),
    "convolution": lambda: nn.Conv2d(4, 2, 3, padding=1),
    "transposed convolution": lambda: nn.ConvTranspose2d(4, 2, 3),
    "max pooling": lambda: nn.MaxPool2d(3, 2, 1),
    "average pooling": lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    "layer norm": lambda: nn.LayerNorm(6),
    "batch norm": lambda: nn.BatchNorm2d(4),
    "group norm": lambda: nn.GroupNorm(2, 4),
    "rms norm": lambda: nn.RMSNorm(6),
    "softmax": lambda: nn.Softmax(1),
    "gelu": nn.GELU,
}


def assert_one_node(result):
    (node,) = [node for node in te.graph(result).nodes if node.kind == "op"]
    assert not node.parts


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_one_node(name, device):
    assert_one_node(LAYERS[name]().to(device)(te.randn(2, 4, 6, 6, device=device, requires_grad=True)))


def test_attention_and_cross_entropy_are_one_node(device):
    x = te.randn(2, 4, 6, 8, device=device, requires_grad=True)
    assert_one_node(F.scaled_dot_product_attention(x, x, x, is_causal=True))
    assert_one_node(F.cross_entropy(x, te.zeros(2, 6, 8, dtype=te.int64, device=device)))
