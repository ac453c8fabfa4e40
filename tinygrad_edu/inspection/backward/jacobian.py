"""The matrix that a step of backward multiplies by, and never builds. Here it is built, one row at a time."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...autograd.modes import aside, grad_enabled, setting
from ...autograd.node import Node
from ...core.array import Array
from ...core.primitives import from_host, to_host
from ..graph.calls import Calls


def jacobians(calls: Calls, number: int) -> dict[int, NDArray[Any]]:
    """By the id of each input: row i is what it is sent if only element i of the result gets a gradient, of 1."""
    nodes = [node for node in calls.nodes[number] if node.sources]
    shape, _, dtype, device = nodes[-1].signature
    wanted = {source for node in nodes for source in node.sources if source}
    found: dict[int, NDArray[Any]] = {}
    for row, one in enumerate(np.eye(prod(shape), dtype=dtype.numpy)):
        with aside(), setting(grad_enabled, False):
            pending: dict[Node, Any] = {nodes[-1]: from_host(one.reshape(shape), device)}
            for node in reversed(nodes):
                for source, part in node.backward(pending.pop(node, None), wanted):
                    pending[source] = pending[source] + part if source in pending else part
        for source, grad in pending.items():
            if isinstance(grad, Array):
                empty = np.zeros((prod(shape), prod(grad._layout.shape)))
                found.setdefault(calls.part_id[source], empty)[row] += to_host(grad).real.ravel()
    return found
