"""Requests a second on the MLP: `te.serving.Pipeline` under load, against PyTorch eager on one request at a time.

`python benchmarks/serving.py [cuda]`. Requests and answers are on the host for both.
"""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

import tinygrad_edu as te
from tinygrad_edu.training.models import mlp

CLIENTS, IN_FLIGHT, REQUESTS, ROUNDS = 4, 256, 2**15, 7

device = sys.argv[1] if sys.argv[1:] else "cpu"
requests = list(np.random.default_rng(0).standard_normal((IN_FLIGHT, 784), np.float32))
model = mlp(784, 256, 10).eval()
peer = torch.nn.Sequential(torch.nn.Linear(784, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10)).to(device).eval()
peer.load_state_dict({name: torch.from_dlpack(x) for name, x in model.state_dict().items()})


@torch.inference_mode()
def one_by_one(rounds: int) -> Any:
    return [[peer(torch.from_numpy(request).to(device)).cpu() for request in requests] for _ in range(rounds)][-1]


def client(rounds: int) -> Any:
    for _ in range(rounds):
        answers = [answer.result() for answer in [pipeline.submit(request) for request in requests]]
    return answers


with te.serving.Pipeline(model.to(device)) as pipeline, ThreadPoolExecutor(CLIENTS) as pool:
    pipeline.warm_up(requests[0])
    np.testing.assert_allclose(te.stack(client(1)).numpy(), torch.stack(one_by_one(1)).numpy(), atol=1e-4)
    rates: list[list[float]] = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        one_by_one(REQUESTS // IN_FLIGHT // 8)
        between = time.perf_counter()
        list(pool.map(client, [REQUESTS // IN_FLIGHT // CLIENTS] * CLIENTS))
        rates.append([REQUESTS / 8 / (between - started), REQUESTS / (time.perf_counter() - between)])
    theirs, ours = map(statistics.median, zip(*rates))
    print(f"{device}: PyTorch {theirs:,.0f} a second, ours {ours:,.0f}, ratio {ours / theirs:.1f}\n{pipeline.stats()}")
