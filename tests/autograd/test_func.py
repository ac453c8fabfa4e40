"""`te.func` and `te.autograd.functional`, against PyTorch's."""

import pytest

import tinygrad_edu as te
from oracle import assert_same, torch
from tinygrad_edu.autograd.linear import tensors_of


def same(program):
    """`program(library, a, b)` gives a tree of tensors."""
    a, b = torch.linspace(-1, 2, 6).view(2, 3), torch.linspace(0.5, 1.5, 3)
    ours, theirs = program(te, te.tensor(a.numpy()), te.tensor(b.numpy())), program(torch, a, b)
    assert type(ours) is type(theirs) or not isinstance(theirs, (tuple, dict))
    for x, expected in zip(tensors_of(ours), tensors_of(theirs), strict=True):
        assert_same(x.detach(), expected.detach())
        assert x.requires_grad == expected.requires_grad


def one(a, b):
    return (a.tanh() @ b).square().sum() + (a * b).softmax(1)[0, 1] + (b**3).prod()


def several(a, b):
    return (a * b).sin().T, a.amax(1).floor() + a[:, 0], b.cumsum(0)[1]


PROGRAMS = {
    "grad": lambda t, a, b: t.func.grad(one)(a, b),
    "argnums": lambda t, a, b: t.func.grad(one, (1, 0))(a, b),
    "aux": lambda t, a, b: t.func.grad_and_value(lambda x: (one(x, b), x * 2), has_aux=True)(a),
    "dict": lambda t, a, b: t.func.grad(lambda p: one(p["a"], p["b"]))({"a": a, "b": b, "unused": b}),
    "twice": lambda t, a, b: t.func.grad(t.func.grad(t.func.grad(t.sin)))(b[0]),
    "the same twice": lambda t, a, b: t.func.grad(lambda x, y: (x * y * y).sum())(b.requires_grad_(), b),
    "closure": lambda t, a, b: t.func.grad(lambda x: x * t.func.grad(lambda y: x * y * y)(x))(b[2]),
    "outer backward": lambda t, a, b: t.autograd.grad(t.func.grad(one)(a, b.requires_grad_()).sum(), b),
    "no_grad": lambda t, a, b: t.no_grad()(t.func.grad(one))(a, b.requires_grad_()),
    "vjp": lambda t, a, b: t.func.vjp(several, a, b)[1](several(a, b)),
    "jvp": lambda t, a, b: t.func.jvp(several, (a, b), (a.cos(), b * b)),
    "jvp of grad": lambda t, a, b: t.func.jvp(t.func.grad(one), (a, b), (a, b)),
    "jacrev": lambda t, a, b: t.func.jacrev(several, (0, 1))(a, b),
    "jacfwd": lambda t, a, b: t.func.jacfwd(several, (0, 1))(a, b),
    "jacfwd twice": lambda t, a, b: t.func.jacfwd(t.func.jacfwd(one))(a, b),
    "hessian": lambda t, a, b: t.func.hessian(one, (0, 1))(a, b),
    "vmap": lambda t, a, b: t.func.vmap(lambda x, y: (x * y, x.sum()), (1, 0), (1, 0))(a, b),
    "per example": lambda t, a, b: t.func.vmap(t.func.grad(lambda w, x: (w @ x).tanh()), (None, 0))(b, a),
    "functional.vjp": lambda t, a, b: t.autograd.functional.vjp(one, (a, b)),
    "functional.jvp": lambda t, a, b: t.autograd.functional.jvp(several, (a, b), (a, b)),
    "jacobian": lambda t, a, b: t.autograd.functional.jacobian(several, (a.requires_grad_(), b)),
    "graph": lambda t, a, b: t.autograd.functional.jacobian(t.exp, b.requires_grad_(), create_graph=True),
    "functional.hessian": lambda t, a, b: t.autograd.functional.hessian(one, (a, b)),
    "hvp": lambda t, a, b: t.autograd.functional.hvp(one, (a, b), (a, b)),
    "vhp": lambda t, a, b: t.autograd.functional.vhp(lambda x: one(a, x), b, b),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_agrees_with_pytorch(name):
    same(PROGRAMS[name])


@pytest.mark.slow
def test_forward_mode_is_the_transpose_of_backward_for_every_op():
    import op_db

    agreed = set()
    te.manual_seed(0)
    for name, entry in op_db.entries().items():
        samples = entry.sample_inputs("cpu", torch.float64) if entry.supports_autograd else ()
        sample = next(
            (each for each in samples if isinstance(each.input, torch.Tensor) and each.input.numel() > 1), None
        )
        try:
            (x, *args), kwargs = op_db.converted(((sample.input, *sample.args), sample.kwargs), "cpu", [])
            function = lambda x: op_db.flat(op_db.ours(entry)(x, *args, **kwargs))[0]  # noqa: B023, E731
            y, pull = te.func.vjp(function, x)
            u, v = te.randn_like(y), te.randn_like(x)
            expected = (pull(u)[0] * v).sum().item()
        except (NotImplementedError, RuntimeError, AttributeError, TypeError):
            continue  # It has no gradient, or is refused.
        if "dropout" not in name and "attention" not in name and not y.dtype.is_narrow:
            found = (u.conj() * te.func.jvp(function, (x,), (v,))[1]).real.sum().item()
            assert found == pytest.approx(expected, rel=1e-4, abs=1e-6, nan_ok=True), name
            agreed.add(name)
    assert len(agreed) > 300


@pytest.mark.parametrize("is_in_numpy", [False, True])
def test_a_function_of_ones_own_has_forward_mode_or_says_why_not(is_in_numpy):
    class Double(te.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

        @staticmethod
        def backward(ctx, dy):
            return te.tensor(2 * dy.detach().numpy()) if is_in_numpy else 2 * dy

    slopes = te.func.jacfwd(lambda x: Double.apply(x) + x)
    if is_in_numpy:
        with pytest.raises(RuntimeError, match="Double cannot be"):
            slopes(te.ones(2))
    else:
        assert slopes(te.ones(2)).tolist() == [[3, 0], [0, 3]]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: te.func.grad(te.sin)(x), "one number"),
        (lambda x: te.func.grad(te.sum)(x.long()), "floats"),
        (lambda x: te.func.grad(te.sum, 1)(x), "argnums"),
        (lambda x: te.func.jvp(te.sin, x, x), "tuples"),
        (lambda x: te.func.jvp(te.sin, (x,), (x[:1],)), r"\(3,\).*\(1,\)"),
        (lambda x: te.func.vmap(te.add)(x, x[:2]), r"\[3, 2\]"),
        (lambda x: te.autograd.functional.jacobian(lambda a, b: a, (x, x), strict=True), "does not depend"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=words):
        call(te.ones(3))
