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


@pytest.mark.parametrize("activation", [te.nn.ReLU, te.nn.LeakyReLU, te.nn.SiLU, te.nn.Hardtanh, te.nn.Dropout])
def test_working_in_place_does_not_raise_the_peak(activation):
    def peak(**options):
        model = te.nn.Sequential(*(layer for _ in range(8) for layer in (te.nn.Linear(64, 64), activation(**options))))
        x = te.randn(1024, 64)
        with te.Pool() as pool:
            model(x).sum().backward()
        return pool.stats().peak_bytes

    assert peak(inplace=True) <= peak()


@pytest.mark.parametrize("name", ["relu_", "tanh_", "exp_", "sin_", "square_"])
def test_second_derivatives_pass_through_a_result_written_in_place(name):
    x = te.tensor([[0.3, -0.7], [1.1, 0.4]], dtype=te.float64, requires_grad=True)
    assert te.autograd.gradgradcheck(lambda x: getattr((x * x * x).T, name)().square(), x)


def test_a_result_that_was_saved_in_place_must_not_change_again():
    y = (2 * te.ones(3, requires_grad=True)).sigmoid_()
    y.mul_(2)
    with pytest.raises(RuntimeError, match=r"gradient of sigmoid_.*changed in place afterwards by mul_"):
        y.sum().backward()


def test_lerp_needs_its_ends_only_for_the_gradient_of_its_weight():
    x = te.ones(3, requires_grad=True)
    start = 2 * x
    fixed, learned = start.lerp(x, 0.25), start.lerp(x, x / 4)
    start.zero_()
    assert te.autograd.grad(fixed.sum(), x, retain_graph=True)[0].tolist() == [1.75] * 3
    with pytest.raises(RuntimeError, match="changed in place"):
        learned.sum().backward()
