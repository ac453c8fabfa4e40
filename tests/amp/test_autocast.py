import copy

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.amp import Float8Linear
from tinygrad_edu.compiler import target
from tinygrad_edu.core import dispatch
from tinygrad_edu.nn import functional as F
from tinygrad_edu.utils.checkpoint import checkpoint


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def where(request, monkeypatch):
    if request.param == "cpu":  # What is replayed counts here, and not how.
        monkeypatch.setattr(target, "replaying_backend", lambda device: dispatch.load("numpy"))
    return request.param


@pytest.mark.parametrize("dtype", [te.float16, te.bfloat16], ids=str)
def test_products_are_narrow_and_losses_parameters_and_gradients_are_not(where, dtype):
    layer, x = nn.Linear(8, 4).to(where), te.randn(5, 8, device=where)
    with te.autocast(where, dtype):
        y = layer(x)
        assert y.dtype is y.relu().dtype is (x @ x.T).dtype is F.conv1d(x[None], x[None]).dtype is dtype
        assert F.batch_norm(y, None, None, layer.bias, layer.bias, True).dtype is dtype
        assert y.softmax(1).dtype is y.sum().dtype is F.layer_norm(y, (4,), layer.bias).dtype is te.float32
        assert (x.double() @ x.double().T).dtype is te.float64
        loss = F.mse_loss(x[:, :4], y)
    loss.backward()
    assert loss.dtype is layer.weight.dtype is layer.weight.grad.dtype is layer(x).dtype is te.float32


def test_a_network_gives_pytorchs_results_under_autocast(torch):
    values, results = [np.random.default_rng(0).normal(size=s).astype("f4") for s in ((6, 9), (7, 9), (3, 7))], []
    for lib in (te, torch):
        x, w, v = (lib.tensor(each, requires_grad=True) for each in values)
        with lib.autocast("cpu"):
            logits = lib.nn.functional.linear(lib.nn.functional.linear(x, w).relu(), v)
            loss = lib.nn.functional.cross_entropy(logits.float(), lib.arange(6) % 3)
        loss.backward()
        results.append([each.detach().float().numpy() for each in (logits, loss, w.grad)])
    for ours, theirs in zip(*results):
        np.testing.assert_allclose(ours, theirs, 1e-6)


def test_blocks_nest_decorate_and_leave_other_devices_alone():
    x = te.ones(2, 2)
    with te.autocast("cpu", te.half):
        with te.autocast("cpu", enabled=False):
            assert (x @ x).dtype is te.float32 and not te.is_autocast_enabled("cpu")
        assert (x @ x).dtype is te.get_autocast_dtype("cpu") is te.half
    with te.autocast("cuda"):
        assert (x @ x).dtype is te.float32 and te.is_autocast_enabled()
    assert te.autocast("cpu")(te.matmul)(x, x).dtype is te.bfloat16


def test_backward_inside_the_block_keeps_a_float32_product_exact():
    x = te.tensor([[1.001]], requires_grad=True)
    y = x @ x
    with te.autocast("cpu"):
        y.backward()
    assert x.grad.item() == pytest.approx(2.002)


@pytest.mark.parametrize("wrap", [lambda f: lambda x: checkpoint(f, x), te.compile], ids=["checkpoint", "compile"])
def test_a_forward_pass_that_is_run_again_is_cast_again(where, wrap):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)).to(where), te.randn(3, 4, device=where)
    wrapped = wrap(model)
    for enabled in (True, True, True, False, True):
        with te.autocast(where, te.bfloat16, enabled):
            ys = model(x), wrapped(x)
        assert ys[0].dtype is ys[1].dtype
        plain, again = (te.autograd.grad(y.sum(), model[0].weight)[0] for y in ys)
        assert te.allclose(plain, again, atol=1e-6)


def test_wrong_arguments_say_what_is_right():
    with pytest.raises(ValueError, match="te.float16 or te.bfloat16"):
        te.autocast("cpu", te.float32)
    with pytest.raises(TypeError, match="device first"):
        te.autocast(te.bfloat16)
    with pytest.raises(ValueError, match="growth_factor > 1"):
        te.GradScaler(growth_factor=0.5)
    with pytest.raises(ValueError, match='"highest", "high"'):
        te.set_float32_matmul_precision("tf32")


FACTORS = [1e38, 1, 1, 1e38, 1, 1, 1, 1, 1e38, 1]  # A large one makes the scaled gradient overflow.


def scaled_run(lib, where, rule, compile=lambda step: step):
    w = lib.tensor([1.0, -2.0], requires_grad=True, device=where)
    optimizer, scaler = rule(lib.optim, [w]), lib.amp.GradScaler(where, 1024, growth_interval=3)

    @compile
    def step(factor):
        optimizer.zero_grad()
        scaler.scale((w * w * factor).sum()).backward()
        scaler.unscale_(optimizer)
        lib.nn.utils.clip_grad_value_([w], 3.0)
        scaler.step(optimizer)
        scaler.update()

    return [(step(lib.tensor(float(x), device=where)), scaler.get_scale(), *w.tolist())[1:] for x in FACTORS]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("rule", [lambda o, w: o.AdamW(w, 0.1), lambda o, w: o.SGD(w, 0.1, 0.9)], ids=["AdamW", "SGD"])
def test_the_scaler_skips_halves_and_doubles_as_pytorchs_does(torch, where, rule, compiled):
    found = scaled_run(te, where, rule, *[te.compile] * compiled)
    np.testing.assert_allclose(found, scaled_run(torch, "cpu", rule), 1e-5)


def test_scaling_saves_gradients_that_float16_would_lose(where):
    def gradient(scaler):
        w = te.ones(1, 1, device=where, requires_grad=True)
        with te.autocast(where, te.half):
            loss = (w @ w).sum() * 1e-8
        scaler.scale(loss).backward()
        scaler.unscale_(te.optim.SGD([w]))
        return w.grad.item()

    assert gradient(te.GradScaler(enabled=False)) == 0
    assert gradient(te.GradScaler()) == pytest.approx(2e-8, 1e-3)


def test_the_scaler_resumes_and_refuses_calls_out_of_order():
    w, scaler = te.ones(1, requires_grad=True), te.GradScaler(init_scale=8)
    optimizer = te.optim.SGD([w])
    with pytest.raises(RuntimeError, match="before any loss was scaled"):
        scaler.step(optimizer)
    scaler.scale(w.sum()).backward()
    with pytest.raises(RuntimeError, match="Call scaler.step"):
        scaler.update()
    scaler.step(optimizer)
    with pytest.raises(RuntimeError, match="already stepped"):
        scaler.step(optimizer)
    scaler.update()
    other = te.GradScaler()
    other.load_state_dict(scaler.state_dict())
    assert other.scale(te.ones(())).item() == 8 and other.state_dict()["_growth_tracker"] == 1
    half = te.ones(1, dtype=te.half, requires_grad=True)
    scaler.scale(half.sum()).backward()
    with pytest.raises(ValueError, match="Keep the model in float32"):
        scaler.step(te.optim.SGD([half]))


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_the_float8_layer_equals_scaled_products_of_pytorchs_float8(torch, device, size):
    def rounded(x, dtype):
        x = torch.tensor(x.numpy(force=True))
        scale = x.abs().max() / torch.finfo(dtype).max
        return (x / scale).to(dtype).double() * scale

    layer, x = Float8Linear(45, 19).to(device), (size * te.randn(37, 45, device=device)).requires_grad_()
    y, dy = layer(x), te.randn(37, 19, device=device) / size
    y.backward(dy)
    a, w, g = (
        rounded(x, torch.float8_e4m3fn),
        rounded(layer.weight, torch.float8_e4m3fn),
        rounded(dy, torch.float8_e5m2),
    )
    bias = torch.tensor(layer.bias.tolist())
    for found, wanted in ((y, a @ w.T + bias), (x.grad, g @ w), (layer.weight.grad, g.T @ a)):
        np.testing.assert_allclose(found.numpy(force=True), wanted, 0, 1e-3 * wanted.abs().max().item())
    assert not layer(te.zeros(2, 45, device=device)).isnan().any()


@pytest.mark.parametrize("mode", ["float16", "bfloat16", "float8"])
def test_compiled_mixed_precision_learns_as_well_as_float32(where, mode):
    x = te.randn(128, 16, device=where)
    target, exact = (
        (x[:, :1] * x[:, 1:2]).tanh(),
        nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 1)).to(where),
    )
    mixed = copy.deepcopy(exact)
    if mode == "float8":
        mixed[0] = Float8Linear(16, 32).to(where)
        mixed.load_state_dict(exact.state_dict())

    def last_loss(model, dtype):
        optimizer, scaler = te.optim.Adam(model.parameters(), 0.02), te.GradScaler(enabled=dtype is te.half)

        @te.compile
        def step():
            optimizer.zero_grad()
            with te.autocast(where, dtype, dtype is not None):
                loss = F.mse_loss(model(x), target)
            scaler.scale(loss).backward()
            scaler.step(optimizer), scaler.update()
            return loss.detach()

        return [step() for _ in range(60)][-1].item()

    assert last_loss(exact, None) < 0.02 * target.var().item()
    assert last_loss(mixed, te.half if mode == "float16" else te.bfloat16) < 0.02 * target.var().item()
