import asyncio
import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.compiler import recorder
from tinygrad_edu.core import dispatch
from tinygrad_edu.serving import KVCache, Pipeline, QueueFull, with_int8_weights
from tinygrad_edu.training.models import GPT, mlp


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def where(request):
    return request.param


@pytest.fixture
def replay_on_numpy(monkeypatch):
    monkeypatch.setattr(recorder, "replaying_backend", lambda device: dispatch.load("numpy"))


def doubler(where="cpu"):
    layer = nn.Linear(2, 2, bias=False).to(where).eval()
    layer.weight.data.copy_(2 * te.eye(2, device=where))
    return layer


def test_100_000_requests_from_32_threads_each_get_their_own_answer_in_flat_memory(where):
    def client(number, rounds):
        for start in range(rounds):
            asked = [np.array([number, 25 * start + at], np.float32) for at in range(25)]
            for request, answer in zip(asked, [pipeline.submit(each) for each in asked]):
                assert answer.result(60).tolist() == (2 * request).tolist()

    def blocks_after(rounds):
        list(pool.map(client, range(32), [rounds] * 32))
        gc.collect()
        return sys.getallocatedblocks()

    with Pipeline(doubler(where)) as pipeline, ThreadPoolExecutor(32) as pool:
        pipeline.warm_up(te.zeros(2))
        early, late = blocks_after(40), blocks_after(85)
    stats = pipeline.stats()
    assert (stats.answered, stats.failed, stats.refused) == (100_000, 0, 0) and late - early < 10_000
    assert 1 < stats.mean_batch <= 64 and 0 < stats.p50 <= stats.p95 <= stats.p99 and stats.per_second > 0
    kinds = {span.kind for span in pipeline.timeline().spans}
    assert (
        kinds == ({"compute"} if where == "cpu" else {"compute", "transfer"}) and "<svg" in pipeline.timeline().to_svg()
    )


def test_asyncio_clients_are_batched_together(replay_on_numpy):
    async def ask(number):
        return (await pipeline.submit(te.full((2,), float(number)))).tolist()

    async def everyone():
        return await asyncio.gather(*map(ask, range(40)))

    with Pipeline(doubler(), max_batch=8, max_wait=60) as pipeline:
        assert asyncio.run(everyone()) == [[2 * number] * 2 for number in range(40)]
    assert pipeline.stats().mean_batch == 8


def test_a_bad_request_fails_alone(where):
    table = nn.Embedding(5, 3).to(where).eval()
    with Pipeline(table, max_batch=4, max_wait=60) as pipeline:
        requests = [
            te.tensor([1]),
            te.tensor([7]),
            te.tensor([0.5]),
            np.array(["text"]),
            te.tensor([4]),
            te.tensor([2, 3]),
        ]
        answers = [pipeline.submit(request) for request in requests]
        with pytest.raises(TypeError, match="not list"):
            pipeline.submit([1])
    for at, error in {1: IndexError, 2: (RuntimeError, IndexError, TypeError), 3: (TypeError, ValueError)}.items():
        with pytest.raises(error):
            answers[at].result(0)
    assert all(te.equal(answers[at].result(0), table(requests[at].to(where)).cpu()) for at in (0, 4, 5))
    assert (pipeline.stats().answered, pipeline.stats().failed) == (3, 3)


def test_a_full_queue_refuses_and_closing_answers_all_that_was_accepted(replay_on_numpy):
    pipeline = Pipeline(doubler(), max_wait=3600, max_queue=5)
    answers = [pipeline.submit(te.ones(2) * number) for number in range(5)]
    with pytest.raises(QueueFull, match="5 requests are waiting"):
        pipeline.submit(te.ones(2))
    with pytest.raises(TimeoutError):
        answers[0].result(0.01)
    pipeline.close()
    assert [answer.result(0)[0].item() for answer in answers] == [0, 2, 4, 6, 8]
    with pytest.raises(RuntimeError, match="closed"):
        pipeline(te.ones(2))
    assert not any(thread.is_alive() for thread in pipeline._threads)


def test_a_lone_request_is_answered_and_sees_new_weights(replay_on_numpy):
    model = doubler()
    with Pipeline(model) as pipeline:
        assert pipeline(te.ones(2)).tolist() == [2, 2]
        model.load_state_dict({"weight": te.ones(2, 2) * 5})
        assert pipeline(te.ones(2)).tolist() == [10, 10]


def test_the_determinism_check_finds_noise_and_requests_that_mix(replay_on_numpy):
    def checked(model):
        with Pipeline(model, max_batch=4) as pipeline:
            return pipeline.check_determinism(te.randn(3, 2))

    good, noisy, mixing = map(checked, [mlp(2, 9, 2).eval(), lambda x: x + te.rand_like(x), lambda x: x - x.mean(0)])
    assert good.repeatable and good.largest_difference < 1e-6
    assert not noisy.repeatable and mixing.repeatable and mixing.largest_difference > 0.01


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [(mlp(2, 2), {}, "model.eval"), (abs, {"max_batch": 0}, "max_batch"), (abs, {"max_wait": -1}, "max_wait")],
)
def test_a_wrong_setting_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        Pipeline(model, **options)


@pytest.mark.parametrize("wrap", [lambda model: model, te.compile])
def test_the_cache_gives_the_logits_of_the_whole_text(replay_on_numpy, wrap):
    model, tokens = GPT(11, 6, 16, 2, 2, bias=True).eval(), te.randint(11, (3, 6))
    cached = wrap(KVCache(model, 3))
    for _ in range(2):
        assert te.allclose(te.stack([cached(column) for column in tokens.T], 1), model(tokens), atol=1e-5)
        with pytest.raises(IndexError, match="holds its 6 tokens"):
            cached(tokens[:, 0])
        cached.reset()


def test_int8_weights_take_a_quarter_and_stay_close():
    model, x = mlp(64, 128, 10), te.randn(9, 64)
    model[0].weight.data[3] = 0
    small = with_int8_weights(model)
    before, after = (sum(x.nbytes for x in each.state_dict().values()) for each in (model, small))
    assert after < 0.28 * before and 0 < (small(x) - model(x)).abs().max() < 0.01
    assert model[0].weight.dtype is te.float32


def test_a_model_that_changes_its_mode_or_its_answers_shape_is_noticed():
    model = te.nn.Sequential(te.nn.Linear(2, 2), te.nn.Dropout()).eval()
    with te.serving.Pipeline(model) as pipeline:
        pipeline(te.ones(2))
        model.train()
        with pytest.raises(ValueError, match=r"model\.eval"):
            pipeline(te.ones(2))
        model[0] = te.nn.Linear(2, 1)
        model.eval()
        with pytest.raises(RuntimeError, match="changed their shape"):
            pipeline(te.ones(2))


@pytest.mark.parametrize("weight", [0.05, 2e-6])
def test_int8_weights_neither_overflow_nor_vanish_in_16_bits(weight):
    layer, x = te.nn.Linear(256, 1, bias=False).half(), te.full((1, 256), 8.0).half()
    te.nn.init.constant_(layer.weight, weight)
    assert te.serving.with_int8_weights(layer)(x).item() == pytest.approx(layer(x).item(), rel=0.01)


def test_int8_weights_keep_a_layers_hook():
    layer = te.nn.Linear(2, 2)
    layer.register_forward_hook(lambda module, inputs, y: y * 0)
    assert te.serving.with_int8_weights(layer)(te.ones(2)).tolist() == [0, 0]
