"""Calls that every rank makes together."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._tensor import Tensor
from ..core import dtypes, primitives, scalar
from ..core.device import CPU
from ..core.elementwise import announce_write, elementwise
from .world import Work, world


class ReduceOp(Enum):
    """Each has the name of MPI's op."""

    SUM, PRODUCT, MIN, MAX = "SUM", "PROD", "MIN", "MAX"


def _done(work: Any, async_op: bool) -> Any:
    return work if async_op else work.wait() and None


def _in_place(name: str, tensor: Tensor, begin: Callable[[NDArray[Any]], Any]) -> Work:
    """MPI needs a row-major array of a type that it knows, on the host. Anything else goes through a copy."""
    group, x = world(), tensor.detach()
    if group.comm is None:
        return group.start(None)
    if x.device is CPU and x.is_contiguous() and not x.dtype.is_narrow:
        announce_write(name, x)
        return group.start(begin(x.numpy()))
    copy = primitives.pack(x, dtypes.float32 if x.dtype.is_narrow else x.dtype).cpu()
    return group.start(begin(copy.numpy()), lambda: elementwise(scalar.copy, copy.to(x.device), out=x))


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, *, async_op: bool = False) -> Any:
    """Leaves on every rank the sum, or other combination, of all ranks' tensors. With `async_op`, returns at once."""
    group, op = world(), ReduceOp(op)
    if tensor.dtype is dtypes.bool_:
        raise TypeError("all_reduce takes numbers, not bools. Convert the tensor with .int().")
    if group.nccl and tensor.is_cuda:
        return _done(group.nccl.all_reduce(tensor, op.value), async_op)
    work = _in_place(
        "all_reduce", tensor, lambda x: group.comm.Iallreduce(group.mpi.IN_PLACE, x, getattr(group.mpi, op.value))
    )
    return _done(work, async_op)


def _checked(src: int) -> int:
    if not 0 <= src < world().size:
        raise ValueError(f"There is no rank {src}. They go from 0 to {world().size - 1}.")
    return src


def broadcast(tensor: Tensor, src: int, *, async_op: bool = False) -> Any:
    """Leaves rank `src`'s tensor on every rank."""
    group, src = world(), _checked(src)
    if group.nccl and tensor.is_cuda:
        return _done(group.nccl.broadcast(tensor, src), async_op)
    return _done(_in_place("broadcast", tensor, lambda x: group.comm.Ibcast(x, src)), async_op)


def all_gather(tensor_list: list[Tensor], tensor: Tensor) -> None:
    """Copies each rank's tensor into its place in every rank's list."""
    _check_length(tensor_list)
    tensor_list[world().rank].detach().copy_(tensor.detach())
    for rank, place in enumerate(tensor_list):
        broadcast(place, rank)


def _check_length(places: list[Any]) -> None:
    if len(places) != world().size:
        raise ValueError(f"The list needs a place for each of the {world().size} ranks, and has {len(places)}.")


def barrier() -> None:
    """Returns once every rank has come here."""
    group = world()
    group.start(group.comm and group.comm.Ibarrier()).wait()


def _from_rank(src: int, thing: Any) -> Any:
    """It travels as a pickle, between processes of one job."""
    group = world()
    data = np.frombuffer(bytearray(pickle.dumps(thing) if group.rank == src else b""), np.uint8)
    if group.comm is not None:
        size = np.array([len(data)])
        group.start(group.comm.Ibcast(size, src)).wait()
        data = data if group.rank == src else np.empty(size[0], np.uint8)
        group.start(group.comm.Ibcast(data, src)).wait()
    return thing if group.rank == src else pickle.loads(data.data)


def broadcast_object_list(object_list: list[Any], src: int = 0) -> None:
    object_list[:] = _from_rank(_checked(src), list(object_list))


def all_gather_object(object_list: list[Any], obj: Any) -> None:
    _check_length(object_list)
    object_list[:] = [_from_rank(rank, obj) for rank in range(world().size)]
