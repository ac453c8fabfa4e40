import asyncio
import gc
import os
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.serving import Pipeline, QueueFull, lanes
from tinygrad_edu.serving import pipeline as pipeline_module
from tinygrad_edu.training.models import mlp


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
    threads = list(pipeline._threads.values())
    pipeline.close()
    assert [answer.result(0)[0].item() for answer in answers] == [0, 2, 4, 6, 8]
    with pytest.raises(RuntimeError, match="closed"):
        pipeline(te.ones(2))
    assert threads and not any(thread.is_alive() for thread in threads)


def test_a_lone_request_is_answered_and_sees_new_weights(replay_on_numpy):
    model = doubler()
    with Pipeline(model) as pipeline:
        assert pipeline(te.ones(2)).tolist() == [2, 2]
        model.load_state_dict({"weight": te.ones(2, 2) * 5})
        assert pipeline(te.ones(2)).tolist() == [10, 10]


def two_layers(where):
    """It multiplies by 4. With the state that comes with it, by 9, and with half of that state, by 6."""
    model = nn.Sequential(doubler(where), doubler(where)).eval()
    return model, {name: 1.5 * weight for name, weight in model.state_dict().items()}


def test_a_request_waits_for_a_load_that_is_half_done(where, monkeypatch):
    (model, state), answers, copy = two_layers(where), [], te.Tensor.copy_

    def copy_slowly(target, source):
        copy(target, source)
        if source is state["0.weight"]:
            answers.append(pipeline.submit(np.ones(2, np.float32)))
            with pytest.raises(TimeoutError):
                answers[0].result(0.5)
        return target

    with Pipeline(model, max_batch=1) as pipeline:
        pipeline.warm_up(te.ones(2))
        monkeypatch.setattr(te.Tensor, "copy_", copy_slowly)
        model.load_state_dict(state)
    assert answers[0].result().tolist() == [9, 9]


def test_a_batch_that_a_load_overtook_is_run_again(where, monkeypatch):
    (model, state), run = two_layers(where), lanes.Lane.run

    def overtaken(*args):
        monkeypatch.undo()
        results, spans = run(*args)
        model.load_state_dict(state)
        return results * 1.5, spans  # As if the second layer had been replaced before its turn.

    with Pipeline(model, max_batch=1) as pipeline:
        monkeypatch.setattr(lanes.Lane, "run", overtaken)
        assert pipeline(te.ones(2)).tolist() == [9, 9]


def test_a_load_during_the_check_of_a_plan_does_not_end_batching(where, monkeypatch, recwarn):
    (model, state), run = two_layers(where), lanes.Lane.run
    loader = threading.Thread(target=model.load_state_dict, args=[state])

    def interrupted(lane, padded, count):
        if len(padded) == 1 and loader.ident is None:  # The check has its answers together, and now wants them alone.
            loader.start()
            loader.join(0.5)
        return run(lane, padded, count)

    monkeypatch.setattr(lanes.Lane, "run", interrupted)
    with Pipeline(model, max_batch=2, max_wait=60) as pipeline:
        answers = [pipeline.submit(np.ones(2, np.float32)) for _ in range(2)]
    loader.join()
    assert {answer.result()[0].item() for answer in answers} in ({4}, {9})
    assert not [each for each in recwarn if "one request at a time" in str(each.message)]


@pytest.mark.filterwarnings("ignore:.*draws random numbers")
def test_the_determinism_check_finds_noise(replay_on_numpy):
    def checked(model):
        with Pipeline(model, max_batch=4) as pipeline:
            return pipeline.check_determinism(te.randn(3, 2))

    good, noisy = map(checked, [mlp(2, 9, 2).eval(), lambda x: x + te.rand_like(x)])
    assert good.repeatable and good.largest_difference < 1e-6
    assert not noisy.repeatable and noisy.largest_difference > 0.01


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (mlp(2, 2), {}, "model.eval"),
        (mlp(2, 2).forward, {}, "model.eval"),
        *((abs, {name: n}, name) for name in ("max_batch", "max_queue", "streams") for n in (0, 2.5, 10**12)),
        *((abs, {"max_wait": seconds}, "max_wait") for seconds in (-1, 1e9, float("nan"), "2", None)),
    ],
)
def test_a_wrong_setting_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        Pipeline(model, **options)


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


def test_a_huge_request_is_refused_before_it_is_copied():
    with Pipeline(abs) as pipeline:
        for call in (pipeline.submit, pipeline.warm_up):
            with pytest.raises(ValueError, match="A request has at most"):
                call(te.ones(1).expand(10**6, 10**6))


def test_a_batch_of_large_requests_leaves_before_it_is_too_large(replay_on_numpy, monkeypatch):
    monkeypatch.setattr(pipeline_module, "MOST_BYTES", 24)
    with Pipeline(doubler(), max_wait=60) as pipeline:
        assert [each.result(30)[0] for each in [pipeline.submit(te.ones(2) * n) for n in range(3)]] == [0, 2, 4]


def test_shapes_without_end_are_refused_or_take_turns(replay_on_numpy, monkeypatch):
    monkeypatch.setattr(pipeline_module, "MOST_SHAPES", 40)
    with Pipeline(abs, max_wait=60) as pipeline:
        answers = [pipeline.submit(-te.ones(n + 1)) for n in range(40)]
        with pytest.raises(QueueFull, match="40 shapes"):
            pipeline.submit(te.ones(99))
    assert [answer.result(0).sum().item() for answer in answers] == list(range(1, 41))
    assert [len(lane._plans) for lane in pipeline._lanes] == [lanes.MOST_PLANS]


def test_a_pipeline_that_is_dropped_answers_and_then_goes_away(replay_on_numpy):
    class Service:
        """The model holds the pipeline, and the pipeline the model."""

        def __init__(self):
            self.pipeline = Pipeline(self.predict, max_wait=0.1)

        def predict(self, x):
            return x + 1

    before, service = set(threading.enumerate()), Service()
    answer, alive = service.pipeline.submit(te.ones(1)), weakref.ref(service.pipeline)
    threads = set(threading.enumerate()) - before
    del service
    assert answer.result(30).item() == 2
    for thread in threads:
        thread.join(30)
    gc.collect()
    assert threads and alive() is None


def test_no_request_is_lost_as_threads_end_and_start(replay_on_numpy, monkeypatch):
    monkeypatch.setattr(pipeline_module, "LONGEST_IDLE", 0.0005)
    with Pipeline(doubler(), max_wait=0) as pipeline:
        for number in range(300):
            time.sleep(number % 10 / 10_000)
            assert pipeline.submit(te.ones(2) * number).result(30)[0] == 2 * number


FORKING = """
import os, signal, threading, time
import tinygrad_edu as te

pipeline, slow = te.serving.Pipeline(lambda x: x * 2, max_wait=0), te.serving.Pipeline(abs, max_wait=600)
pending = slow.submit(te.ones(1))

def client():
    for length in range(10**6):
        pipeline(te.ones(length % 50 + 1))  # It keeps compiling.

threading.Thread(target=client, daemon=True).start()
for _ in range(4):
    time.sleep(0.03)
    if not (child := os.fork()):
        signal.alarm(100)
        try:
            pending.result()
        except RuntimeError as error:
            print("before a fork" in str(error), pipeline(te.ones(2)).tolist(), flush=True)
        pipeline.close()
        os._exit(0)
    os.waitpid(child, 0)
slow.close()
print(pending.result().item(), flush=True)
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_serves_for_itself():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=500)
    assert done.stdout.splitlines() == ["True [2.0, 2.0]"] * 4 + ["1.0"], done.stderr
