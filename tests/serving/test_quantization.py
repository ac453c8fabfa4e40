import pickle

import pytest

import tinygrad_edu as te
import tinygrad_edu.nn.functional as F
from tinygrad_edu import nn
from tinygrad_edu.serving import with_int8_weights
from tinygrad_edu.training.models import mlp


def test_int8_weights_take_a_quarter_and_stay_close():
    model, x = mlp(64, 128, 10), te.randn(9, 64)
    model[0].weight.data[3] = 0
    small = with_int8_weights(model)
    before, after = (sum(x.nbytes for x in each.state_dict().values()) for each in (model, small))
    assert after < 0.28 * before and 0 < (small(x) - model(x)).abs().max() < 0.01
    assert model[0].weight.dtype is te.float32


@pytest.mark.parametrize("weight", [0.05, 2e-6])
def test_int8_weights_neither_overflow_nor_vanish_in_16_bits(weight):
    layer, x = te.nn.Linear(256, 1, bias=False).half(), te.full((1, 256), 8.0).half()
    te.nn.init.constant_(layer.weight, weight)
    assert te.serving.with_int8_weights(layer)(x).item() == pytest.approx(layer(x).item(), rel=0.01)


def test_int8_weights_keep_a_layers_hook():
    layer = te.nn.Linear(2, 2)
    layer.register_forward_hook(lambda module, inputs, y: y * 0)
    assert te.serving.with_int8_weights(layer)(te.ones(2)).tolist() == [0, 0]


class Reader(nn.Module):
    def __init__(self, read):
        super().__init__()
        self.layer, self.read = nn.Linear(4, 4), read
        self.listed = [self.layer]

    def forward(self, x):
        return self.read(self, x)


class Doubling(nn.Linear):
    def forward(self, x):
        return x @ self.weight.T * 2


def with_a_forward_of_its_own():
    layer = nn.Linear(4, 4)
    layer.forward = te.tanh
    return layer


def with_a_hook_that_reads_a_child():
    model = nn.Sequential(nn.Linear(4, 4))
    model.register_forward_hook(lambda module, inputs, y: y + module[0].weight[0])
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda: Reader(lambda self, x: x[:, None] * self.layer.weight),
        lambda: Reader(lambda self, x: F.linear(self.layer(x), self.layer.weight.T)),
        lambda: Reader(lambda self, x: self.layer((x / 3).to(self.layer.weight.dtype))),
        lambda: Reader(lambda self, x: self.listed[0](x) / self.layer.in_features),
        lambda: Reader(lambda self, x: x * isinstance(self.layer, nn.Linear)),
        lambda: Doubling(4, 4),
        lambda: nn.TransformerEncoderLayer(4, 2, 8),
        lambda: te.compile(mlp(4, 8, 4)),
        with_a_forward_of_its_own,
        with_a_hook_that_reads_a_child,
    ],
)
def test_a_model_that_does_more_than_call_its_layers_stays_close(make):
    te.manual_seed(0)
    model, x = make().eval(), te.rand(3, 4)
    assert te.allclose(with_int8_weights(model)(x), model(x), atol=0.02)


def test_tied_weights_stay_tied():
    table, head, first, second = nn.Embedding(4, 4), nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
    head.weight, second.weight = table.weight, first.weight
    model, tokens = nn.Sequential(table, first, second, head), te.arange(4)
    small = with_int8_weights(model)
    state = small.state_dict()
    assert small[3].weight is small[0].weight and state["1.weight"].dtype is te.int8
    assert state["1.weight"].data_ptr() == state["2.weight"].data_ptr()
    assert te.allclose(small(tokens), model(tokens), atol=0.1)


@pytest.mark.parametrize("value", [te.nan, te.inf])
def test_a_weight_that_is_not_finite_is_named(value):
    model = mlp(2, 2, 2)
    model[2].weight.data[1, 0] = value
    with pytest.raises(ValueError, match=r"`2\.weight` holds NaN or infinity"):
        with_int8_weights(model)


def test_a_change_to_an_int8_weight_is_refused_and_not_lost():
    small = with_int8_weights(nn.Linear(2, 2))
    with pytest.raises(RuntimeError, match="read-only"):
        small.weight.data.mul_(2)
    with pytest.raises(AttributeError, match="convert it again"):
        small.weight = nn.Parameter(te.ones(2, 2))


def test_whole_numbers_as_input_do_not_round_the_weights():
    with pytest.raises(RuntimeError, match="int64"):  # As for the layer that it was.
        with_int8_weights(nn.Linear(2, 2))(te.tensor([[1, 2]]))


def test_the_state_is_whole_numbers_and_scales_and_survives_copies():
    small = with_int8_weights(with_int8_weights(nn.Linear(2, 1, bias=False)))
    small.load_state_dict({"weight": te.tensor([[127, -1]], dtype=te.int8), "scale": te.tensor([0.5])})
    assert pickle.loads(pickle.dumps(small)).double()(te.ones(2).double()).tolist() == [63]
