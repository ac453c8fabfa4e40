import pytest

import tinygrad_edu as te


def test_a_write_through_a_view_reaches_the_base_and_its_other_views(device):
    x, w = (te.tensor(values, requires_grad=True, device=device) for values in ([1.0, 2.0, 3.0], 5.0))
    base = x * 1
    older = base[1:]
    base[:2].mul_(w)
    (older * te.tensor([1.0, 10.0], device=device)).sum().backward()
    assert (x.grad.tolist(), w.grad.item()) == ([0, 5, 10], 2)


def test_a_constant_joins_the_graph_when_written_to(device):
    x, room = te.tensor([1.0, 2.0], requires_grad=True, device=device), te.zeros(2, 2, device=device)
    room[0] = x
    room[:, 1] += x * 3
    (room * room).sum().backward()
    assert x.grad.tolist() == [32, 46]


def test_changing_a_saved_value_names_both_ops_and_both_lines():
    y = te.ones(2, requires_grad=True).exp()
    y[0].add_(1)
    with pytest.raises(RuntimeError) as caught:
        y.sum().backward()
    assert "exp (test_in_place.py" in str(caught.value) and "y = te.ones(2, requires_grad=True).exp()" in str(
        caught.value
    )
    assert "add_ (test_in_place.py" in str(caught.value) and "y[0].add_(1)" in str(caught.value)


@pytest.mark.parametrize("change", [lambda x: x.add_(1), lambda x: x[0].zero_(), lambda x: x.__setitem__(0, 2.0)])
def test_a_leaf_changes_only_under_no_grad(change):
    x = te.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="test_in_place.py.*leaf.*no_grad"):
        change(x)
    assert x.tolist() == [1, 1]
    with te.no_grad():
        change(x)
    assert x.tolist() != [1, 1]


@pytest.mark.parametrize("alias", [lambda x: x.detach(), lambda x: x.data, lambda x: x.detach()[:1]])
def test_a_write_through_any_alias_is_noticed(alias):
    x = te.ones(2, requires_grad=True)
    y = (x * x).sum()
    alias(x).mul_(2)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.backward()
