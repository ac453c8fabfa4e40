"""Memory that a tensor shares, with NumPy or with another tensor, never gives a stale value in silence."""

import copy

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.utils.checkpoint import checkpoint

OUTSIDE = "changed in place.*(NumPy|before backward)"


def shared_by(way):
    """A tensor, and an array over its memory."""
    if way in ("from_numpy", "as_tensor", "from_dlpack"):
        array = np.arange(4, dtype=np.float32)
        return getattr(te, way)(array), array
    x = te.arange(4.0)
    lend = {"numpy": te.Tensor.numpy, "asarray": np.asarray, "dlpack": np.from_dlpack}.get(way)
    return x, lend(x) if lend else x.numpy(force=True)[::-1][::-1]  # Only a view of a view is left.


WRITES_BY_DLPACK = ["dlpack"] * np.from_dlpack(np.ones(1)).flags.writeable  # NumPy cannot before 2.2.5.
WAYS = pytest.mark.parametrize(
    "way", ["from_numpy", "as_tensor", "from_dlpack", "numpy", "asarray", *WRITES_BY_DLPACK, "view"]
)
USES = {
    "mul": lambda x, w: x * w,
    "matmul": lambda x, w: x[None].expand(3, 4) @ w,
    "every other": lambda x, w: x[::2] * w[:2],
    "checkpoint": lambda x, w: checkpoint(lambda x: (x + 1) * w, x),
}


@WAYS
@pytest.mark.parametrize("use", USES)
def test_a_buffer_that_is_refilled_before_backward_is_an_error(way, use):
    (x, array), weight = shared_by(way), te.ones(4, requires_grad=True)
    loss = USES[use](x, weight).sum()
    array[[0, 2]] = array[[2, 0]]
    with pytest.raises(RuntimeError, match=OUTSIDE):
        loss.backward()


@WAYS
def test_a_buffer_that_is_refilled_between_steps_is_fine(way):
    (x, array), weight = shared_by(way), te.ones(4, requires_grad=True)
    for value in (1, 2, 3):
        array[:] = value
        (x * weight).sum().backward()
    assert weight.grad.tolist() == [6] * 4


def test_other_rows_of_a_buffer_may_be_filled_meanwhile():
    rows, weight, loss = np.zeros((3, 2), np.float32), te.ones(2, requires_grad=True), 0
    for at in range(3):
        rows[at] = at + 1
        loss = loss + (te.from_numpy(rows)[at] * weight).sum()
    loss.backward()
    assert weight.grad.tolist() == [6, 6]


def test_an_array_as_an_operand_is_copied():
    buffer, weight, loss = np.zeros(2, np.float32), te.ones(2, requires_grad=True), 0
    for value in (1, 2, 3):
        buffer[:] = value
        loss = loss + (weight * buffer).sum()
    loss.backward()
    assert weight.grad.tolist() == [6, 6]


@pytest.mark.parametrize("looks_again", [False, True])
def test_a_saved_result_that_is_rescaled_for_a_plot_is_an_error(looks_again):
    x = te.zeros(3, requires_grad=True)
    y = x.sigmoid()
    picture = y.detach().numpy()
    picture *= 255
    del picture
    if looks_again:
        (y * x).sum()
        y.detach().numpy()
    with pytest.raises(RuntimeError, match=OUTSIDE):
        y.sum().backward()


def test_only_reading_through_numpy_is_fine_and_leaves_no_cost():
    x = te.zeros(3, requires_grad=True)
    y = x.sigmoid()
    assert y.detach().numpy().sum() == 1.5
    y.sum().backward()
    assert x.grad.tolist() == [0.25] * 3
    assert x.detach().numpy().sum() == 0
    assert not (x * x).grad_fn.checksums


PARTS = {"real": te.real, "imag": te.imag, "conj": te.conj, "view_as_real": te.view_as_real}


@pytest.mark.parametrize("name", PARTS)
def test_a_part_of_a_complex_tensor_does_not_go_stale(name, device):
    z = te.tensor([1 + 2j, 3 + 4j], device=device)
    part = PARTS[name](z)
    first, kept = part[:1], part.clone()
    z[1:].mul_(2)
    for use in (part.tolist, first.tolist, part.sum, lambda: part + 1):
        with pytest.raises(RuntimeError, match=f"result of {name}.*changed in place by mul"):
            use()
    assert kept.tolist() == PARTS[name](te.tensor([1 + 2j, 3 + 4j])).tolist()


def test_pairs_that_are_read_as_complex_do_not_go_stale():
    pairs = te.ones(2, 2)
    real = te.view_as_complex(pairs).real
    pairs.zero_()
    with pytest.raises(RuntimeError, match="changed in place"):
        real.tolist()
    assert not te.view_as_complex(pairs).numpy().flags.writeable


def test_a_complex_tensor_can_be_changed_by_its_own_parts(device):
    z = te.tensor([1 + 2j, 3 + 4j], device=device)
    assert z.mul_(z.conj()).tolist() == [5, 25]
    z[te.tensor([1, 0])] = z.conj()
    assert z.sub_(z.real).tolist() == [0, 0]


def test_a_graph_with_a_stale_part_is_still_drawn():
    z = te.tensor([1 + 2j, 3 + 4j], requires_grad=True)
    loss = (z.real * z.conj().imag).sum()
    loss.backward()
    te.optim.SGD([z], 0.1).step()
    assert "real" in te.graph(loss).to_dot() and "real" in (view := te.explore(loss)).to_svg() and view.to_html()


def test_views_are_still_tied_in_a_deep_copy():
    weight = te.arange(6.0).view(2, 3)
    twin = copy.deepcopy({"encoder": weight, "decoder": weight.T, "row": weight[1]})
    twin["encoder"].mul_(2)
    assert twin["decoder"].tolist() == (2 * weight).T.tolist() and twin["row"].tolist() == [6, 8, 10]
    assert weight.sum().item() == 15
