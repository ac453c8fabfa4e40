"""Random programs of views, broadcasts and in-place ops, run on us and on PyTorch."""

import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from oracle import assert_agrees, evaluate, normal, tensors, torch

ARRAYS = {"x": normal(2, 3, 2, dtype=float), "y": normal(3, 2, dtype=float), "z": normal(2, dtype=float)}
START = "v0 = x * 1; v1 = y.T * 1; v2 = z * 1; v3 = t.ones(2, 2, dtype=t.float64)"

#: {a} and {b} are earlier results, {d} and {e} dimensions, and {n} a small number.
VIEWS = [
    "{a}.transpose({d}, {e})", "{a}.unsqueeze({d})", "{a}.squeeze()", "{a}[{n}:]", "{a}[..., ::2]", "{a}[..., {n}]",
    "{a}[{n}]", "{a}.narrow({d}, {n}, 1)", "{a}.view(-1)", "{a}.reshape(-1, 2)", "{a}.diagonal(0, {d}, {e})",
    "{a}.movedim({d}, {e})", "{a}.contiguous()",
]  # fmt: skip
FRESH = [
    "{a} + {b}", "{a} - {b}.sum({d}, keepdim=True)", "{a}.clone() * {b}.clone()", "{a}.expand(2, *{a}.shape).sum(0)",
    "{a}.clone().sin()", "{a}.flip({d})", "{a}[[{n}, 0, 0]]", "{a}.cumsum({d})", "t.stack([{a}, {a}], {d})",
]  # fmt: skip
WRITES = [
    "{a}.mul_(0.5)", "{a}.add_({b}.clone())", "{a}.mul_({b}.clone())", "{a}.copy_({b}.clone())", "{a}.zero_()",
    "{a}.neg_()", "{a}.sin_()", "{a}.clamp_(-0.7, 0.7)", "{a}.masked_fill_({b} > 0.1, 2.0)", "{a}.sub_({b}.sum())",
    "{a}.index_put_((T([{n}]),), {b}.sum())", "{a}.cumsum_({d})",
]  # fmt: skip
ALL_RESULTS = "[value for name, value in sorted(globals().items()) if name[0] == 'v']"


def draw_program(data):
    """Keeps each drawn step that PyTorch accepts."""
    program, count = START, 4
    for _ in range(data.draw(st.integers(4, 16))):
        names, dims = st.sampled_from([f"v{number}" for number in reversed(range(count))]), st.integers(-2, 1)
        blanks = data.draw(
            st.fixed_dictionaries({"a": names, "b": names, "d": dims, "e": dims, "n": st.integers(0, 1)})
        )
        longer = f"{program}; v{count} = {data.draw(st.sampled_from(VIEWS + FRESH + WRITES)).format(**blanks)}"
        try:
            result = evaluate(torch, f"{longer}; v{count}", **tensors(torch, ARRAYS))
        except (RuntimeError, IndexError):
            continue
        if result.ndim <= 6:
            program, count = longer, count + 1
    return program


@pytest.mark.slow
@pytest.mark.parametrize("grad", [True, False])
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_values_and_gradients_match_pytorch(grad, data):
    program = draw_program(data)
    note(program.replace("; ", "\n"))
    assert_agrees(f"{program}; {ALL_RESULTS}", grad=grad, **ARRAYS)
