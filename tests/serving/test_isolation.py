"""One client's request changes neither another's answer nor the model."""

import functools
import warnings

import numpy as np
import pytest

import tinygrad_edu as te
import tinygrad_edu.nn.functional as F
from tinygrad_edu import nn
from tinygrad_edu.core import dispatch
from tinygrad_edu.serving import KVCache, Pipeline, with_int8_weights
from tinygrad_edu.training.models import GPT, cnn, mlp


@pytest.fixture(autouse=True)
def quickly(request):
    te.manual_seed(0)
    if not request.node.get_closest_marker("gpu"):
        request.getfixturevalue("replay_on_numpy")


class Around(nn.Module):
    def __init__(self, layer, call):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, x):
        return self.call(self.layer, x)


def plain(function):
    """With a parameter, which tells the pipeline its device."""
    return lambda: Around(nn.Linear(1, 1), lambda _, x: function(x))


def in_16_bits(layer, x):
    with te.autocast(x.device.type, te.bfloat16):
        return layer(x).float()


def overwrite(x):
    x[:, [1, 2]] = x[:, [2, 1]]
    return x.mul_(2)


def served_together(model, requests):
    """Five requests go into a batch of eight, so there is padding too."""
    with Pipeline(model, max_batch=8, max_wait=60) as pipeline:
        answers = [pipeline.submit(request) for request in requests]
    return te.stack([answer.result(0) for answer in answers])


def assert_as_if_alone(make, shape, where, tolerance=1e-4):
    model = make().to(where).eval()
    requests = te.randint(11, (5, 6)) if shape == "tokens" else te.randn(5, *shape)
    if shape != "tokens":
        requests[0], requests[3] = te.nan, requests[3] * 1000
    alone = te.cat([model(request[None].clone().to(where)).detach().cpu() for request in requests])
    assert te.allclose(served_together(model, requests), alone, tolerance, tolerance, equal_nan=True)


APART = {
    "mlp": (lambda: mlp(4, 8, 2), (4,)),
    "cnn": (lambda: cnn(1, 8, 8), (1, 8, 8)),
    "gpt": (lambda: GPT(11, 6, 16, 1, 2), "tokens"),
    "int8": (lambda: with_int8_weights(mlp(4, 8, 2)), (4,)),
    "compiled": (lambda: te.compile(nn.LayerNorm(4)), (4,)),
    "encoder": (lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), (3, 4)),
    "time first inside": (lambda: Around(nn.GRU(3, 4), lambda gru, x: gru(x.transpose(0, 1))[1][0]), (4, 3)),
    "grouped": (lambda: nn.Conv1d(4, 4, 3, groups=2, padding=1, padding_mode="reflect"), (4, 5)),
    "attention with no heads": (plain(lambda x: F.scaled_dot_product_attention(x, x, x)), (3, 8)),
    "resampled": (plain(lambda x: F.interpolate(x, scale_factor=2, mode="bilinear")), (2, 3, 3)),
    "sorted": (plain(lambda x: x.topk(2).values.cumsum(1) + x.sort(1).values[:, :2]), (5,)),
    "counted": (plain(lambda x: x.new_zeros(len(x), 11).scatter_add(1, x, x.new_ones(x.shape))), "tokens"),
    "complex": (plain(lambda x: te.complex(x, x * 2).abs()), (4,)),
    "writes to its input": (plain(overwrite), (4,)),
    "made on the spot": (plain(lambda x: nn.Softmax(1)(x)), (4,)),
    "itself": (plain(lambda x: x), ()),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", APART)
def test_a_model_that_keeps_rows_apart_is_batched(name, where):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_as_if_alone(*APART[name], where)
    assert not [each for each in caught if "one request at a time" in str(each.message)]


def test_the_rounding_of_16_bits_is_not_taken_for_mixing(where, recwarn):
    assert_as_if_alone(lambda: Around(cnn(8, 8, 8), in_16_bits), (8, 8, 8), where, tolerance=0.05)
    assert not [each for each in recwarn if "one request at a time" in str(each.message)]


MIXING = {
    "attention": (lambda: nn.TransformerEncoderLayer(4, 2, 8), (3, 4), "`self_attn`.*batch_first"),
    "recurrent": (lambda: Around(nn.GRU(3, 4), lambda gru, x: gru(x)[0]), (2, 3), "`layer`"),
    "batch statistics": (lambda: nn.BatchNorm2d(2, track_running_stats=False), (2, 3, 3), "batch_norm"),
    "one scale": (lambda: te.amp.Float8Linear(16, 16), (16,), "Float8Linear"),
    "softmax": (plain(lambda x: x.softmax(0)), (3,), r"`softmax`.*test_isolation\.py"),
    "mean": (plain(lambda x: x - x.mean(0)), (3,), "`mean`"),
    "only for an outlier": (plain(lambda x: x / x.nan_to_num().abs().max().clamp(min=1e9)), (3,), "`max`"),
    "only for a NaN": (plain(lambda x: te.eye(len(x), device=x.device) @ x), (3,), "`matmul`"),
    "pairs": (plain(lambda x: x @ x.T), (3,), "`matmul`"),
    "running total": (plain(lambda x: x.cumsum(0)), (3,), "`cumsum`"),
    "ranks": (plain(lambda x: x.argsort(0)), (3,), "sort"),
    "shifted": (plain(lambda x: x.roll(1, 0)), (3,), "another request's row"),
    "reshaped wrongly": (plain(lambda x: x.T.reshape(x.shape)), (3,), "another request's row"),
    "positions": (plain(lambda x: x + te.arange(len(x), device=x.device)[:, None]), "tokens", "its place"),
    "random": (plain(lambda x: x + 0 * te.rand_like(x)), (3,), "random numbers"),
    "size": (plain(lambda x: x / len(x)), (3,), "the size"),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", MIXING)
def test_a_model_that_mixes_rows_gets_each_request_alone(name, where):
    make, shape, reason = MIXING[name]
    with pytest.warns(UserWarning, match=f"one request at a time.*{reason}"):
        assert_as_if_alone(make, shape, where)


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("shape", [(3, 8), (2, 3, 8)])
def test_requests_are_followed_through_fused_attention(monkeypatch, recwarn, shape, swapped):
    """Only the GPU has that kernel. What it computes does not matter here."""
    backend = dispatch.load("numpy")
    monkeypatch.setattr(backend, "widest_head", 64)
    monkeypatch.setattr(backend, "attention", lambda out, *_: backend.native(out).fill(0))

    def attend(x):
        x = x.transpose(0, -2) if swapped else x
        y = F.scaled_dot_product_attention(x, x, x)
        return y.transpose(0, -2) if swapped else y

    served_together(attend, te.ones(5, *shape))
    assert bool(recwarn) == swapped


def test_warming_up_on_zeros_does_not_hide_that_the_size_matters():
    with pytest.warns(UserWarning, match="the size"), Pipeline(lambda x: x / len(x), max_batch=2, max_wait=60) as pipe:
        pipe.warm_up(te.zeros(1))
        assert [each.result(30).item() for each in [pipe.submit(te.ones(1)) for _ in range(2)]] == [1, 1]


def test_a_model_that_starts_to_mix_while_it_is_served():
    model = nn.Softmax(1).eval()
    with Pipeline(model, max_batch=2, max_wait=60) as pipeline:
        pipeline.warm_up(te.zeros(3))
        model.dim = 0
        with pytest.warns(UserWarning, match="one request at a time"):
            answers = [pipeline.submit(x) for x in te.randn(2, 3)]
            assert [each.result(30).tolist() for each in answers] == [[1, 1, 1]] * 2


class Tripled(nn.Module):
    def forward(self, x):
        return x * 3 if self.training else x


@pytest.mark.parametrize("layer", [lambda: nn.BatchNorm1d(2), nn.Dropout, Tripled, lambda: nn.Linear(2, 2)])
@pytest.mark.parametrize("hide", [lambda m: lambda x: m(x) + 0, lambda m: functools.partial(lambda f, x: f(x), m)])
def test_training_mode_is_found_behind_a_function(layer, hide):
    model = nn.Sequential(layer())
    before = {name: x.clone() for name, x in model.state_dict().items()}
    with Pipeline(hide(model), max_batch=2, max_wait=60) as pipeline:
        for answer in [pipeline.submit(x) for x in te.randn(2, 2, 2)]:
            with pytest.raises(ValueError, match=r"model\.eval\(\).*training mode"):
                answer.result(30)
        assert all(te.equal(x, before[name]) for name, x in model.state_dict().items())
        model.eval()
        first, _ = [pipeline.submit(x) for x in te.ones(2, 2, 2)]
        assert te.allclose(first.result(30), model(te.ones(1, 2, 2))[0])


class Stateful(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.register_buffer("total", te.zeros(2))
        self.weight, self.count, self.first, self.change = nn.Parameter(te.ones(2)), 0, None, change

    def forward(self, x):
        self.change(self, x)
        return x * self.weight + self.total + self.count + (0 if self.first is None else self.first)


def count(self, x):
    self.count += 1


def remember_the_first(self, x):
    self.first = x[0] if self.first is None else self.first


def learn(self, x):
    with te.enable_grad():
        (x * self.weight).sum().backward()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda self, x: self.total.add_(x[0]), "changes `total` of its Stateful"),
        (lambda self, x: self.total[1:].add_(1), "changes `total`"),
        (lambda self, x: setattr(self.weight, "data", x[0]), "changes `weight`"),
        (learn, "changes `weight`"),
        (lambda self, x: setattr(self, "total", self.total + x[0]), "keeps a tensor"),
        (lambda self, x: setattr(self, "total", self.total + 1), "total` in every call"),
        (remember_the_first, "keeps a tensor"),
        (count, "count` in every call"),
    ],
)
def test_a_model_with_state_is_refused_and_left_as_it_was(change, message):
    model = Stateful(change).eval()
    with Pipeline(model) as pipeline:
        for _ in range(2):
            with pytest.raises(RuntimeError, match=message):
                pipeline(te.full((2,), 7.0))
    assert (model.total.tolist(), model.weight.tolist(), model.weight.grad) == ([0, 0], [1, 1], None)
    assert (model.count, model.first) == (0, None)


def test_a_request_that_a_closure_kept_reaches_no_later_answer():
    seen = {}
    with Pipeline(lambda x: x + seen.setdefault("first", x[0])) as pipeline:
        for _ in range(2):
            with pytest.raises(RuntimeError, match="keeps a tensor"):
                pipeline(te.ones(2))


def test_clients_do_not_share_a_cache_of_keys_and_values():
    cache = KVCache(GPT(11, 6, 16, 1, 2)).eval()
    with Pipeline(cache) as pipeline, pytest.raises(RuntimeError, match="changes `keys`"):
        pipeline(te.tensor(3))
    assert not cache.keys.any()


def test_a_model_may_cache_what_does_not_come_from_a_request():
    def cache(self, x):
        self.first = te.arange(2.0) if self.first is None else self.first

    assert served_together(Stateful(cache).eval(), te.ones(5, 2)).tolist() == [[1, 2]] * 5


def test_requests_and_answers_share_memory_with_nothing():
    model, request = Around(nn.Linear(2, 2), lambda layer, x: layer.bias.expand(len(x), 2) + 0 * x).eval(), np.ones(2)
    with Pipeline(model, max_batch=2, max_wait=60) as pipeline:
        first = pipeline.submit(request)
        request[:] = np.nan
        second = pipeline.submit(np.ones(2))
        kept = second.result(30)
        first.result(30).zero_()
        [later.result(30) for later in [pipeline.submit(request) for _ in range(2)]]
    assert kept.tolist() == first.result(0).tolist() == model.layer.bias.tolist()
