"""From the tensors of attention to the launches of its kernels: Hopper's where they suit, and otherwise any chip's."""

from __future__ import annotations

from typing import Any

from tinygrad_edu_kernels.cuda import attention, hopper_attention
from tinygrad_edu_kernels.cuda.attention import Problem, View

from ...core import scalar
from ...core.array import Array, restrided
from ...core.attending import Attending
from ...core.dtypes import float32
from ...core.expr import trace
from ...core.layout import Layout, spread_over
from .language import CUDA_C
from .loops import copy
from .planning import Plan
from .teams import fused


def _problem(how: Attending, query: Array, key: Array) -> Problem:
    (outer, heads, queries, width), (_, key_heads, keys, _) = query._layout.shape, key._layout.shape
    return Problem(CUDA_C.type_name(query.dtype), outer, heads, key_heads, queries, keys, width, *how[:3])


def _views(plan: Plan, *arrays: Array) -> list[View]:
    return [View(x, *x._layout[:2], alignment) for x, alignment in zip(arrays, plan.alignments(*arrays))]


def _on_any_chip(plan: Plan, out: Array, problem: Problem, views: list[View], mask: Any, *rest: Any) -> None:
    plan.launch(
        attention.launch(problem, plan.chip, views, None if mask is None else _views(plan, mask)[0], *rest), out
    )


def forward(
    plan: Plan, how: Attending, out: Array, mask: Array | None, counter: Any, random_key: Any, *inputs: Array
) -> None:
    problem, views, results = _problem(how, *inputs[:2]), _views(plan, *inputs), how.results_in(out, inputs[0])
    if mask is None and hopper_attention.suits(problem, plan.chip, views):
        return plan.launch(hopper_attention.launch("hopper_attention", problem, plan.chip, views, *results), out)
    return _on_any_chip(plan, out, problem, views, mask, (counter, random_key), results)


def backward(
    plan: Plan, how: Attending, out: Array, mask: Array | None, counter: Any, random_key: Any, *inputs: Array
) -> None:
    query, key, value, dy, results = inputs
    problem, views, shape = _problem(how, query, key), _views(plan, query, key, value, dy), query._layout.shape
    (y, log_totals), (dq, dk, dv) = how.results_in(results, query), how.gradients_in(out, query, key)
    if mask is None and hopper_attention.suits(problem, plan.chip, views[:3]):
        if not hopper_attention.can_copy(views[3]):  # That of a sum is one number, with strides of 0.
            copy(plan, packed_dy := plan.scratch(shape, dy.dtype), dy)
            views[3:] = _views(plan, packed_dy)
        of_queries = plan.scratch((*shape[:2], 2, hopper_attention.padded(shape[2])), float32)
        pointers = y, log_totals, dq, of_queries
        plan.launch(
            hopper_attention.launch("hopper_attention_dq", problem, plan.chip, views, *pointers), dq, of_queries
        )
        return plan.launch(
            hopper_attention.launch("hopper_attention_dkv", problem, plan.chip, views, of_queries, dk, dv), dk, dv
        )
    dy_times_y = plan.scratch(shape[:3], float32)
    summed = restrided(dy_times_y, Layout(shape, spread_over(shape, (3,))))
    fused(plan, trace(scalar.mul, (dy.dtype, y.dtype), float32), scalar.add, summed, dy, y)
    return _on_any_chip(plan, out, problem, views, mask, (counter, random_key), (dq, dk, dv), (log_totals, dy_times_y))
