"""Collectives on CUDA tensors, from GPU to GPU. They run on a stream of their own, beside backward."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable
from typing import Any

from .._tensor import Tensor
from ..core import dispatch, primitives
from ..core.elementwise import announce_write
from .collectives import all_gather_object, broadcast_object_list
from .world import World

_TYPES = {"int8": 0, "uint8": 1, "int32": 2, "int64": 4, "float16": 6, "float32": 7, "float64": 8, "bfloat16": 9}
_OPS = {"SUM": 0, "PROD": 1, "MAX": 2, "MIN": 3}


def _take_own_gpu(world: World) -> None:
    """The engine uses the first GPU that it can see, so each rank hides the others before CUDA starts."""
    if world.local_size == 1:
        return
    if not (visible := os.environ.get("CUDA_VISIBLE_DEVICES")):
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=True).stdout
        visible = ",".join(map(str, range(listing.count("(UUID: GPU-"))))
    gpus = visible.split(",")
    os.environ["CUDA_VISIBLE_DEVICES"] = gpus[world.local_rank % len(gpus)]


class Nccl:
    def __init__(self, world: World) -> None:
        self._world = world
        _take_own_gpu(world)
        self._cuda = dispatch.load("cuda").library.cuda
        places: list[Any] = [None] * world.size
        all_gather_object(places, self._cuda.runtime.getDeviceProperties(0)["uuid"])
        if len(set(places)) < world.size:
            raise RuntimeError(
                "NCCL needs a GPU for each rank, and two ranks have the same one. Start fewer, call "
                'init_process_group before anything else uses CUDA, or use the backend "mpi".'
            )
        try:
            from cupy.cuda import nccl

            name = [nccl.get_unique_id()]
        except (ImportError, AttributeError) as error:
            raise RuntimeError(f"CuPy finds no NCCL ({error}). Run: pip install nvidia-nccl-cu13, or -cu12.") from None
        broadcast_object_list(name)
        self._comm = nccl.NcclCommunicator(world.size, name[0], world.rank)
        self._stream = self._cuda.Stream(non_blocking=True)

    def all_reduce(self, tensor: Tensor, op: str) -> Any:
        return self._start("all_reduce", tensor, lambda *what: self._comm.allReduce(*what, _OPS[op], self._stream.ptr))

    def broadcast(self, tensor: Tensor, src: int) -> Any:
        return self._start("broadcast", tensor, lambda *what: self._comm.broadcast(*what, src, self._stream.ptr))

    def _start(self, name: str, tensor: Tensor, launch: Callable[..., None]) -> Any:
        x, packed = tensor.detach(), primitives.contiguous(tensor.detach())
        kind = x.dtype.name if name == "all_reduce" else "uint8"
        if kind not in _TYPES:
            raise TypeError(f"NCCL cannot combine {x.dtype}. Convert the tensor first, with .float().")
        announce_write(name, x)
        self._stream.wait_event(self._cuda.get_current_stream().record())
        launch(packed.data_ptr(), packed.data_ptr(), x.numel() if name == "all_reduce" else x.nbytes, _TYPES[kind])
        finish = None if x.is_contiguous() else lambda: x.copy_(packed)
        return self._world.start(_Request(self._stream.record(), packed), finish)


class _Request:
    """An event, asked as one of MPI's requests is. It keeps the tensor's memory from being recycled."""

    def __init__(self, event: Any, tensor: Tensor) -> None:
        self._event, self._tensor = event, tensor

    def Test(self) -> bool:
        return bool(self._event.done)
