"""`DataLoader`: a dataset, a batch at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ... import ops
from ..._tensor import Tensor
from ...ops.calling import refuse
from .dataset import IterableDataset, Subset, TensorDataset
from .sampler import BatchSampler, RandomSampler, SequentialSampler


def default_collate(batch: Sequence[Any]) -> Any:
    """Turns a list of samples into one sample of stacked tensors, through tuples, lists and dicts."""
    first = batch[0]
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, (Tensor, np.ndarray)):
        return ops.stack([ops.as_tensor(sample) for sample in batch])
    if isinstance(first, (int, float, np.generic)):
        return ops.tensor(np.array(batch))
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence) and all(len(sample) == len(first) for sample in batch):
        return getattr(first, "_make", list)(default_collate(column) for column in zip(*batch))
    raise TypeError(
        f"Cannot batch these samples of {type(first).__name__}. They must be tensors, arrays or numbers, or dicts or "
        "equally long lists of those. Otherwise pass a collate_fn."
    )


def default_convert(data: Any) -> Any:
    """Turns the arrays in one sample into tensors."""
    if isinstance(data, Mapping):
        return {key: default_convert(value) for key, value in data.items()}
    if isinstance(data, (list, tuple)):
        return getattr(data, "_make", list)(map(default_convert, data))
    return ops.as_tensor(data) if isinstance(data, (np.ndarray, np.generic)) and data.dtype.kind in "biufc" else data


def _is_tensors(dataset: Any) -> bool:
    return type(dataset) is TensorDataset or (type(dataset) is Subset and _is_tensors(dataset.dataset))


class DataLoader:
    """With `num_workers`, that many threads fetch batches ahead. Batches still arrive in order."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        worker_init_fn: Callable[[int], None] | None = None,
        generator: ops.Generator | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        refuse(
            "DataLoader", pin_memory=pin_memory, worker_init_fn=worker_init_fn, persistent_workers=persistent_workers
        )
        if num_workers < 0:
            raise ValueError(f"num_workers cannot be {num_workers}. With 0, batches are fetched when they are needed.")
        self._streams = isinstance(dataset, IterableDataset)
        if bool(shuffle) + (sampler is not None) + (batch_sampler is not None) + self._streams > 1:
            raise ValueError("The order comes from only one of: shuffle, sampler, batch_sampler, an IterableDataset.")
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("A batch_sampler makes the batches, so leave out batch_size and drop_last.")
        if self._streams:
            sampler = dataset
        elif sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is None and batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last = batch_size, drop_last
        self.num_workers, self.prefetch_factor = num_workers, prefetch_factor or 2
        self.collate_fn = collate_fn or (default_collate if batch_sampler is not None else default_convert)

    def _keys(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        return len(self._keys())

    def _fetch(self, key: Any) -> Any:
        if self._streams:
            return self.collate_fn(key)
        if self.batch_sampler is None:
            return self.collate_fn(self.dataset[key])
        if self.collate_fn is default_collate and _is_tensors(self.dataset):
            return list(self.dataset[[int(index) for index in key]])  # One gather, in place of a view for each sample.
        return self.collate_fn([self.dataset[index] for index in key])

    def __iter__(self) -> Iterator[Any]:
        return self._fetch_ahead() if self.num_workers else map(self._fetch, self._keys())

    def _fetch_ahead(self) -> Iterator[Any]:
        from concurrent.futures import ThreadPoolExecutor

        waiting: deque[Any] = deque()
        with ThreadPoolExecutor(self.num_workers) as workers:
            for key in self._keys():
                waiting.append(workers.submit(self._fetch, key))
                if len(waiting) > self.num_workers * self.prefetch_factor:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
