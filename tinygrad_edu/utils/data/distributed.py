"""Gives each rank its own part of a dataset."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from itertools import cycle, islice

from tinygrad_edu_kernels.table import replaceable

from ... import distributed, ops
from ...core.limits import checked_count
from ...ops.random import Generator
from .sampler import Sampler

__all__ = ["DistributedSampler"]


@replaceable
def share_of(order: list[int], rank: int, ranks: int, drop_last: bool) -> list[int]:
    """Ranks take turns. All need equally many, so the order is first cut short, or filled up from its start."""
    each = len(order) // ranks if drop_last else -(-len(order) // ranks)
    return list(islice(cycle(order), rank, each * ranks, ranks))


class DistributedSampler(Sampler[int]):
    """Call `set_epoch` before each pass, or every pass is shuffled alike."""

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = distributed.get_world_size() if num_replicas is None else num_replicas
        self.rank = distributed.get_rank() if rank is None else rank
        checked_count("num_replicas", self.num_replicas, most=1_000_000)
        checked_count("The number of samples to share out", len(dataset), 0)
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"There is no rank {self.rank} among {self.num_replicas}. They count from 0.")
        self.dataset, self.shuffle, self.seed, self.drop_last, self.epoch = dataset, shuffle, seed, drop_last, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        size, generator = len(self.dataset), Generator().manual_seed(self.seed + self.epoch)  # The same on each rank.
        order = ops.randperm(size, generator=generator).tolist() if self.shuffle else list(range(size))
        return iter(share_of(order, self.rank, self.num_replicas, self.drop_last))

    def __len__(self) -> int:
        return (len(self.dataset) + (0 if self.drop_last else self.num_replicas - 1)) // self.num_replicas
