"""Collections of samples."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Generic, TypeVar

from ... import ops
from ..._tensor import Tensor
from ...core.limits import checked_count

T = TypeVar("T")


class Dataset(Generic[T]):
    """Subclass it, and write `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> T:
        raise NotImplementedError(f"{type(self).__name__} needs a __getitem__ method.")

    def __add__(self, other: Dataset[T]) -> ConcatDataset:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T]):
    """A stream of samples: subclass it, and write `__iter__`."""


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if not all(isinstance(x, Tensor) for x in tensors) or len({len(x) for x in tensors}) != 1:
            found = ", ".join(str(tuple(x.shape)) if isinstance(x, Tensor) else type(x).__name__ for x in tensors)
            raise ValueError(f"TensorDataset needs tensors with equally many rows, not {found}.")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(x[index] for x in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Any]):
    """Reads some of a dataset's samples, without a copy: sample i is dataset[indices[i]]."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Any:
        return self.dataset[[self.indices[i] for i in index] if isinstance(index, list) else self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Any]):
    """Reads several datasets as one, with the samples of each following those of the one before."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        self._starts = list(accumulate(map(len, self.datasets), initial=0))

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        part = bisect_right(self._starts, index) - 1
        return self.datasets[part][index - self._starts[part]]

    def __len__(self) -> int:
        return self._starts[-1]


def random_split(dataset: Any, lengths: Sequence[float], generator: ops.Generator | None = None) -> list[Subset]:
    """`lengths` are counts that add up to the dataset's length, or fractions that add up to 1."""
    checked_count("The number of samples to split", len(dataset), 0)
    counts = [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(len(dataset) * fraction) for fraction in lengths]
        for extra in range(len(dataset) - sum(counts)):
            counts[extra % len(counts)] += 1
    if sum(counts) != len(dataset) or min(counts) < 0:
        raise ValueError(f"random_split: {list(lengths)} must add up to the {len(dataset)} samples, or to 1.")
    order = ops.randperm(len(dataset), generator=generator).tolist()
    return [Subset(dataset, order[start:stop]) for start, stop in pairwise(accumulate(counts, initial=0))]
