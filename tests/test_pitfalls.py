"""Kinds of fault that users have reported against other engines, each in its smallest case. Values are PyTorch's."""

import copy
from functools import partial
from math import inf, nan

import numpy as np
import pytest

import tinygrad_edu as te
import tinygrad_edu.nn.functional as F
from tinygrad_edu import nn
from tinygrad_edu.utils.checkpoint import checkpoint


@pytest.fixture
def tensor(device):
    return partial(te.tensor, device=device)


@pytest.fixture
def leaf(tensor):
    return partial(tensor, requires_grad=True)


def grad(y, x):
    return te.autograd.grad(y.sum(), x)[0]


def check(got, expected):
    np.testing.assert_allclose(got.numpy(force=True), expected, rtol=1e-5, atol=1e-6)


def test_a_reused_node_waits_for_all_of_its_gradient(leaf):
    x = leaf(3.0)
    h = x * x
    check(grad(h * (h + x), x), 135)


def test_only_leaves_add_up_over_two_backward_passes(leaf):
    x = leaf(2.0)
    y = (x * 3) * 5
    y.backward(retain_graph=True)
    y.backward()
    check(x.grad, 30)


def test_a_repeated_index_collects_every_contribution(tensor, leaf):
    x = leaf([1.0, 2.0, 3.0])
    check(grad(x[[2, 0, 2, 2]] * tensor([1.0, 2.0, 3.0, 4.0]), x), [2, 0, 8])


def test_a_norm_has_a_gradient_at_zero_where_sqrt_has_none(leaf):
    x = leaf([0.0, 0.0])
    check(grad(te.linalg.norm(x), x), [0, 0])
    check(grad((x * x).sum().sqrt(), x), [nan, nan])


def test_sigmoid_does_not_overflow_in_backward(leaf):
    x = leaf([-120.0, 0.0, 120.0])
    check(grad(x.sigmoid(), x), [0, 0.25, 0])


def test_a_complex_gradient_is_conjugated(leaf):
    z = leaf([2 + 1j, 1 - 3j])
    check(grad(z.prod().real, z), [1 + 3j, 2 - 1j])


def test_indices_may_come_from_a_tensor_that_needs_a_gradient(leaf):
    x = leaf([1.0, 7.0, 4.0])
    values, indices = x.topk(2)
    check(grad(x.new_zeros(3).scatter(0, indices, values * values), x), [0, 14, 8])


def test_convolution_reads_a_strided_weight_by_its_strides(tensor, device):
    x = te.ones(1, 1, 2, 3, requires_grad=True, device=device)
    weight = tensor([[[[1.0, 2.0], [3.0, 4.0]]]]).mT
    check(grad(F.conv2d(x, weight), x)[0, 0], [[1, 4, 3], [2, 6, 4]])


def test_permute_with_negative_axes_is_undone_in_backward(device):
    x = te.ones(1, 2, 3, requires_grad=True, device=device)
    check(grad(x.permute(-1, 0, -2) * te.arange(6.0, device=device).view(3, 1, 2), x)[0], [[0, 2, 4], [1, 3, 5]])


def test_backward_refuses_an_input_that_changed_after_forward(tensor, leaf):
    x, c = leaf([2.0]), tensor([3.0])
    y = x * c
    c[:1].add_(1)
    with pytest.raises(RuntimeError, match="in place"):
        grad(y, x)


def test_ties_share_the_gradient_or_give_it_to_the_first_by_op(leaf):
    x = leaf([4.0, 4.0])
    check(grad(x.max(), x), [0.5, 0.5])
    check(grad(te.maximum(x[0], x[1]), x), [0.5, 0.5])
    check(grad(x.max(0).values, x), [1, 0])
    check(grad(F.max_pool1d(x[None], 2), x), [1, 0])


def test_ties_in_float16_are_not_counted_in_float16(device):
    x = te.ones(66000, dtype=te.half, device=device, requires_grad=True)
    for largest in (x.max(), x.amax()):
        assert te.autograd.grad(largest, x)[0][0].item() == pytest.approx(1.51396e-05, 1e-5)


def test_a_cast_that_autocast_made_under_no_grad_does_not_cut_the_graph(device):
    layer, x = te.nn.Linear(1, 1).to(device), te.ones(1, 1, device=device)
    with te.autocast(device):
        te.no_grad()(layer)(x)
        y = layer(x)
    y.backward()
    assert y.requires_grad and layer.weight.grad.item() == 1


def test_variance_does_not_cancel_when_the_mean_is_large(tensor):
    check(F.layer_norm(tensor([30000.0, 30001.0, 30002.0]), (3,)), [-1.22474, 0, 1.22474])


def test_ignored_targets_leave_the_denominator(tensor):
    scores = tensor([[0.0, 1.0], [2.0, 0.0], [5.0, 5.0]])
    check(F.cross_entropy(scores, tensor([0, 1, -100]), weight=tensor([1.0, 3.0])), 1.92351)


def test_a_fully_masked_attention_row_is_zero_where_softmax_is_nan(tensor, leaf):
    q = leaf([[[1.0], [2.0]]])
    y = F.scaled_dot_product_attention(q, q, q, tensor([[True, False], [False, False]]))
    check(y.flatten(), [1, 0])
    check(grad(y, q).flatten(), [1, 0])
    check(tensor([-inf, -inf]).softmax(0), [nan, nan])


def test_tied_weights_stay_one_through_a_conversion(tensor, device):
    first, second = nn.Linear(1, 1, False), nn.Linear(1, 1, False)
    second.weight = nn.init.constant_(first.weight, 2.0)
    model = nn.Sequential(first, second).double().to(device)
    optimizer = te.optim.SGD(model.parameters(), 0.1)
    model(tensor([1.0]).double()).backward()
    optimizer.step()
    check(second.weight, [[1.6]])
    assert (len(list(model.parameters())), len(model.state_dict())) == (1, 2)


def test_checkpointing_reuses_the_dropout_mask(leaf):
    x = leaf([1.0] * 64)
    y = checkpoint(F.dropout, x, use_reentrant=False)
    assert te.equal(grad(y, x), y)


def test_checkpointing_updates_batch_norm_once(leaf, device):
    """PyTorch itself updates twice, to 0.76."""
    plain, x = nn.BatchNorm1d(1, device=device), leaf([[2.0], [6.0]])
    checkpointed = copy.deepcopy(plain)
    plain(x)
    checkpoint(checkpointed, x, use_reentrant=False).sum().backward()
    for layer in (plain, checkpointed):
        check(layer.running_mean, [0.4])
        check(layer.num_batches_tracked, 1)


def test_a_scheduler_built_after_its_optimizer_was_loaded_keeps_the_rate():
    """PyTorch itself resumes at 0.125."""
    first, resumed = (te.optim.SGD([te.tensor(0.0, requires_grad=True)], 1.0) for _ in range(2))
    warm_up = partial(te.optim.lr_scheduler.LinearLR, start_factor=0.25, total_iters=3)
    scheduler = warm_up(first)
    first.step()
    scheduler.step()
    resumed.load_state_dict(first.state_dict())
    warm_up(resumed).load_state_dict(scheduler.state_dict())
    assert first.param_groups[0]["lr"] == resumed.param_groups[0]["lr"] == 0.5
