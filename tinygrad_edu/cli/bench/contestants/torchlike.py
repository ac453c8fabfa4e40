"""What this engine and PyTorch run alike, with only the import changed."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from .. import networks
from ..cases import Arrays, Case
from . import Contestant, Run


class Torchlike(Contestant):
    library: Any

    def tensor(self, values: NDArray[Any]) -> Any:
        """In memory that the library has allocated, and so aligned as it likes, but in the same order."""
        if not values.flags.c_contiguous:
            return self.tensor(values.T).T
        return self.library.from_numpy(values).clone()

    def gemm(self, case: Case, inputs: Arrays) -> Run:
        a, b = self.tensor(inputs["a"]), self.tensor(inputs["b"])
        return lambda: [a @ b]

    def op(self, case: Case, inputs: Arrays) -> Run:
        named, forward = {name: self.tensor(x) for name, x in inputs.items()}, getattr(networks, case.function)
        dy = named.pop("dy")
        leaves = [x.requires_grad_() for x in named.values() if x.is_floating_point()]

        def run() -> list[Any]:
            y = forward(self.library.nn.functional, named)
            return [y, *self.library.autograd.grad(y, leaves, dy)]

        return run

    def to_numpy(self, tensor: Any) -> NDArray[Any]:
        return tensor.numpy(force=True)
