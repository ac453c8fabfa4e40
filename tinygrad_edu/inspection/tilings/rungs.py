"""`te.use_rung`: puts a lower rung of a matmul ladder under every model."""

from __future__ import annotations

from typing import Any

from ...core import dispatch
from . import is_name, names

_BACKENDS = {"cpu": "simd", "cuda": "cuda"}


class use_rung:
    """Makes the kernel of that name, such as "cpu/naive", do every matmul: from now on, or for a `with` block.

    The names are those of `te.tiling`. A rung for the CPU also switches to the `simd` backend.
    """

    def __init__(self, name: str) -> None:
        if not is_name(name):
            raise ValueError(f"There is no rung {name!r}. There are: {', '.join(names())}.")
        self._name, (family, rung) = name, name.split("/")
        backend: Any = dispatch.load(_BACKENDS[family])
        self._switch = dispatch.use_backend("simd") if family == "cpu" else None
        self._backend, self._previous, backend.rung = backend, backend.rung, rung

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._backend.rung = self._previous
        if self._switch:
            self._switch.__exit__()

    def __repr__(self) -> str:
        return f"Matrices are multiplied by {self._name}."
