import pytest

import tinygrad_edu as te
from tinygrad_edu.autograd import Function, GradcheckError, gradcheck, gradgradcheck


def cube(rule):
    class Cube(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, dy):
            return rule(dy, *ctx.saved_tensors)

    return Cube.apply


@pytest.fixture
def x(device):
    return te.tensor([0.5, -2.0], dtype=te.float64, requires_grad=True, device=device)


def test_a_users_op_has_derivatives_and_is_one_node_of_the_graph(x):
    op = cube(lambda dy, x: dy * 3 * x**2)
    assert gradcheck(op, x) and gradgradcheck(op, x)
    assert [node.op for node in te.graph(op(x).sum()).nodes] == ["leaf", "Cube", "sum"]


def test_gradcheck_finds_a_wrong_rule(x):
    op = cube(lambda dy, x: dy * 2 * x**2)
    with pytest.raises(GradcheckError, match="0.5 by backward, and 0.75 by finite differences"):
        gradcheck(op, x)
    assert gradcheck(op, x, raise_exception=False) is False
    assert x.tolist() == [0.5, -2]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda dy, x: (dy, dy), "2 gradients for the 1 arguments"),
        (lambda dy, x: dy.new_ones(3), r"shape \(3,\) for an input of shape \(2,\)"),
        (lambda dy, x: 1.0, "is a float"),
    ],
)
def test_a_malformed_gradient_is_named(x, rule, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        cube(rule)(x).sum().backward()


def test_several_results_of_which_some_are_unused_or_have_no_gradient(x):
    class Spread(Function):
        @staticmethod
        def forward(ctx, x, factor):
            ctx.factor, signs = factor, x.sign()
            ctx.mark_non_differentiable(signs)
            return x * factor, x * 100, signs

        @staticmethod
        def backward(ctx, first, second, _):
            return first * ctx.factor + second * 100, None

    scaled, _, signs = Spread.apply(x, 3)
    scaled.sum().backward()
    assert (x.grad.tolist(), signs.requires_grad) == ([3, 3], False)


def test_an_op_may_return_its_input_or_change_it(x):
    class Reverse(Function):
        forward = staticmethod(lambda ctx, x: x)
        backward = staticmethod(lambda ctx, dy: -dy)

    class Double(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        backward = staticmethod(lambda ctx, dy: 2 * dy)

    y = x * 1
    assert Double.apply(y) is y
    Reverse.apply(y).sum().backward()
    assert (x.grad.tolist(), x.is_leaf) == ([-2, -2], True)


@pytest.mark.parametrize("function", [te.sin, lambda x: x.double().sin()])
def test_gradcheck_does_not_judge_in_float32(function):
    with pytest.raises(ValueError, match=r"float32.*\.double\(\)"):
        te.autograd.gradcheck(function, te.tensor([0.3, 1.1], requires_grad=True))
    with pytest.raises(ValueError, match="float32"):
        te.autograd.gradcheck(lambda x: function(x).float(), te.ones(2, dtype=te.float64, requires_grad=True))
    assert te.autograd.gradcheck(function, te.tensor([0.3, 1.1], requires_grad=True), eps=1e-2, atol=1e-3)
