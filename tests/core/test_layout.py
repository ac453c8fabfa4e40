import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_edu as te

VIEWS = {
    "slice": lambda x: x[1:, ::2],
    "index": lambda x: x[1, ..., None],
    "transpose": lambda x: x.transpose(0, 2),
    "reshape": lambda x: x.reshape(6, 4),
    "reshape of a transpose": lambda x: x.transpose(0, 2).reshape(2, 2, 3, 2),
    "broadcast": lambda x: x[:, :1].expand(5, 2, 7, 4),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_has_pytorchs_layout_and_copies_nothing(device, torch, view):
    base, theirs = te.arange(24.0, device=device).view(2, 3, 4), view(torch.arange(24.0).view(2, 3, 4))
    ours = view(base)
    assert (ours.shape, ours.stride(), ours.storage_offset()) == (
        theirs.shape,
        theirs.stride(),
        theirs.storage_offset(),
    )
    base += 100
    assert ours.tolist() == (theirs + 100).tolist()


@settings(derandomize=True, deadline=None, database=None)
@given(st.permutations(range(4)), st.permutations([2, 2, 3, 2, 1, 2]), st.integers(0, 6), st.integers(0, 6))
def test_reshape_copies_exactly_when_numpy_must(order, factors, first, second):
    low, high = sorted((first, second))
    shape = [int(np.prod(part)) for part in (factors[:low], factors[low:high], factors[high:])]
    array = np.arange(48).reshape(2, 3, 4, 2).transpose(order)
    ours = te.from_numpy(array).reshape(shape).numpy()
    assert np.array_equal(ours, array.reshape(shape))
    assert np.shares_memory(ours, array) == np.shares_memory(array.reshape(shape), array)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: te.zeros([1] * 9),
        lambda x: te.tensor(np.zeros([1] * 9)),
        lambda x: te.from_numpy(np.zeros([1] * 9)),
        lambda x: x[None],
        lambda x: x.view([1] * 9),
        lambda x: x.expand([1] * 9),
        lambda x: te.stack([x]),
    ],
)
def test_a_ninth_dimension_is_a_clear_error(make):
    with pytest.raises(RuntimeError, match="at most 8 dimensions"):
        make(te.zeros([1] * 8))


def test_eight_tangled_dimensions_work(device):
    values, order = np.arange(256.0).reshape([2] * 8), (7, 5, 3, 1, 0, 2, 4, 6)
    x = te.tensor(values, device=device)
    assert (x + x.permute(order)).tolist() == (values + values.transpose(order)).tolist()
