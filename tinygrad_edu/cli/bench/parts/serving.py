"""`te.serving.Pipeline` under load, against PyTorch on one request at a time. Requests and answers are on the host."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ....training.models import mlp
from ..cases import Case
from ..contestants.with_torch import torch
from ..gate import check
from ..record import Record
from ..timing import in_turns, turn
from .ours import te

CLIENTS, IN_FLIGHT, WAVES = 4, 256, 128  # A turn has so many waves of requests. The peer's has an eighth of them.


def measure(case: Case, rounds: int) -> Iterator[Record]:
    (device,), model = case.sizes, mlp(784, 256, 10).eval()
    requests = list(np.random.default_rng(0).standard_normal((IN_FLIGHT, 784), np.float32))
    peer = torch.nn.Sequential(torch.nn.Linear(784, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10)).to(device).eval()
    peer.load_state_dict({name: torch.from_dlpack(x) for name, x in model.state_dict().items()})

    @torch.inference_mode()
    def one_by_one(waves: int) -> Any:
        return [[peer(torch.from_numpy(request).to(device)).cpu() for request in requests] for _ in range(waves)][-1]

    def client(waves: int) -> Any:
        for _ in range(waves):
            answers = [answer.result() for answer in [pipeline.submit(request) for request in requests]]
        return answers

    with te.serving.Pipeline(model.to(device)) as pipeline, ThreadPoolExecutor(CLIENTS) as pool:
        pipeline.warm_up(requests[0])
        check("ours", te.stack(client(1)).numpy(), torch.stack(one_by_one(1)).numpy(), atol=1e-4)
        turns = {
            "PyTorch": lambda: turn(lambda: one_by_one(WAVES // 8)) * 8,
            "ours": lambda: turn(lambda: list(pool.map(client, [WAVES // CLIENTS] * CLIENTS))),
        }
        times = in_turns(turns, rounds, WAVES * IN_FLIGHT)
        rates = {f"{name}_a_second": round(1 / outcome["median"]) for name, outcome in times.items()}
        yield Record(case.kind, case.name, times, rates, note=str(pipeline.stats()))
