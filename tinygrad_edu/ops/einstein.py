"""`einsum`, as diagonals, sums and batched matrix products, taking the operands from left to right."""

from __future__ import annotations

import re
from math import prod
from typing import TYPE_CHECKING, Any

from ..core.array import Array
from .calling import op

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["einsum"]

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_DOTS = "76543210"  # Labels for the dimensions under `...`, lined up from the right as in broadcasting.


def _labels(equation: str, operands: list[Tensor]) -> tuple[list[str], str]:
    """One character for each dimension of each operand, and of the result."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not all(re.fullmatch(_TERM, term) for term in (*terms, right)) or len(terms) != len(operands):
        raise RuntimeError(f'einsum: {equation!r} is not an equation for {len(operands)} operands, like "ij,jk->ik".')
    inputs = []
    for term, x in zip(terms, operands):
        spare = x.ndim - len(term.replace("...", ""))
        if spare < 0 or (spare and "..." not in term):
            raise RuntimeError(f"einsum: {term!r} does not label each dimension of shape {tuple(x.shape)}.")
        inputs.append(term.replace("...", _DOTS[len(_DOTS) - spare :]))
    used = "".join(inputs)
    if not arrow:
        right = "..." + "".join(sorted(label for label in used if label.isalpha() and used.count(label) == 1))
    output = right.replace("...", "".join(label for label in _DOTS if label in used))
    if len(set(output)) < len(output) or not set(output) <= set(used):
        raise RuntimeError(f"einsum: each label of the result {right!r} must come from an operand, and appear once.")
    return inputs, output


def _only(x: Tensor, labels: str, needed: str) -> tuple[Tensor, str]:
    """Takes the diagonal where a label repeats, and sums over the labels that nothing later needs."""
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            if x.shape[first] != x.shape[second]:
                raise RuntimeError(
                    f"einsum: {label!r} labels sizes {x.shape[first]} and {x.shape[second]} of one operand."
                )
            x, labels = x.diagonal(0, first, second), labels.replace(label, "", 2) + label
    summed = [dim for dim, label in enumerate(labels) if label not in needed]
    return x.sum(summed) if summed else x, "".join(label for label in labels if label in needed)


def _contract(a: Tensor, left: str, b: Tensor, right: str, needed: str) -> tuple[Tensor, str]:
    sizes = dict(zip(left, a.shape))
    for label, size in zip(right, b.shape):
        if size != 1 and sizes.get(label, 1) not in (1, size):
            raise RuntimeError(f"einsum: {label!r} labels size {sizes[label]} in one operand and {size} in another.")
        sizes[label] = sizes.get(label, 1) if size == 1 else size

    def as_matrices(x: Tensor, labels: str, *groups: list[str]) -> Tensor:
        x = x.expand([sizes[label] for label in labels]).permute(
            [labels.index(label) for group in groups for label in group]
        )
        return x.reshape([prod(sizes[label] for label in group) for group in groups])

    batch = [label for label in left if label in right and label in needed]
    inner = [label for label in left if label in right and label not in needed]
    rows, columns = ([label for label in left if label not in right], [label for label in right if label not in left])
    a, b = as_matrices(a, left, batch, rows, inner), as_matrices(b, right, batch, inner, columns)
    labels = batch + rows + columns
    return (a @ b if inner else a * b).reshape([sizes[label] for label in labels]), "".join(labels)


@op
def einsum(equation: str, *operands: Any) -> Tensor:
    """Sums products over the labels that the result lacks, as in `einsum("ij,jk->ik", a, b)`."""
    if not isinstance(equation, str):
        raise NotImplementedError('einsum takes its labels as a string, such as "ij,jk->ik", and not as lists.')
    tensors = list(operands if not operands or isinstance(operands[0], Array) else operands[0])
    inputs, output = _labels(equation, tensors)
    result, labels = _only(tensors[0], inputs[0], "".join(inputs[1:]) + output)
    for position in range(1, len(tensors)):
        needed = "".join(inputs[position + 1 :]) + output
        result, labels = _contract(result, labels, *_only(tensors[position], inputs[position], labels + needed), needed)
    return result.permute([labels.index(label) for label in output])
