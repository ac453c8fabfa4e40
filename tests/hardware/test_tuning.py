import json
import os
import stat
from pathlib import Path

import pytest

import tinygrad_edu as te
from tinygrad_edu.cli import main
from tinygrad_edu.core import dispatch
from tinygrad_edu.hardware import advice, measure, store
from tinygrad_edu.training.models import mlp
from tinygrad_edu_kernels import tuned
from tinygrad_edu_kernels.cpu import matmul

VERSION_1 = (Path(__file__).parents[1] / "fixtures/version_1.CONFIG.soft").read_bytes()
CPU, PROCESSOR = te.device("cpu"), "A processor, 4 cores"


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    """A machine that no profile knows, unless the fixture's file is put in place."""
    monkeypatch.setenv("TINYGRAD_EDU_CONFIG", str(tmp_path))
    monkeypatch.setattr(dispatch.load("simd"), "signature", PROCESSOR)
    monkeypatch.setattr(store, "_found", {})
    monkeypatch.setattr(advice, "gpu", lambda: None)
    yield store.path()
    tuned.use("cpu", {})


@pytest.fixture(params=["vulkan", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request, config, monkeypatch):
    try:
        backend = dispatch.load(request.param)
    except RuntimeError as error:
        pytest.skip(str(error))
    config.write_bytes(VERSION_1)
    monkeypatch.setattr(backend, "signature", "A card")
    monkeypatch.setattr(advice, "gpu", lambda: backend.device)
    return backend.device


def test_the_first_use_measures_says_so_and_keeps_other_machines_profiles(config, capsys):
    config.write_bytes(VERSION_1.replace(b"A processor", b"Another"))
    profile = advice.profile_of(CPU)
    assert f"Measuring {PROCESSOR}" in (said := capsys.readouterr().err) and "other hardware: Another" in said
    assert profile.quick and store.read() == {
        **store.parse(VERSION_1.replace(b"A processor", b"Another")),
        PROCESSOR: profile,
    }
    assert os.name == "nt" or stat.S_IMODE(config.stat().st_mode) == 0o600
    assert advice.profile_of(CPU) is profile and not capsys.readouterr().err


def test_known_hardware_is_not_measured(monkeypatch, config):
    signature, profile = next(iter(store.built_in().items()))
    monkeypatch.setattr(dispatch.load("simd"), "signature", signature)
    assert advice.profile_of(CPU) == profile and not profile.quick and not config.exists()


def test_a_home_that_cannot_be_written_still_works(config, monkeypatch, capsys):
    config.write_text("a file, where the folder should be")
    monkeypatch.setenv("TINYGRAD_EDU_CONFIG", str(config / "folder"))
    assert advice.profile_of(CPU).peak_flops > 0 and "That is not kept" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (VERSION_1, b"", "cut short or another program's"),
        (VERSION_1, b"\x80\x04junk", "not TOML"),
        (VERSION_1, b"[server]\nport = 1", "another program's"),
        (b"profile = 1", b"profile = 2", "version 2"),
        (b"1e11", b"1,5", r"not TOML.*line 5"),
        (b"1e11", b"-1", "`peak_flops` must be a number above 0"),
        (b"1e11", b"nan", "`peak_flops` must be a number above 0"),
        (b"peak_flops = 1e11", b"peak = 1e11", "`peak` must be one of"),
        (b"[64, 48]", b"[0, 48]", "`tiles.300 x 300 x 300` must be"),
        (b"300 x 300 x 300", b"large", "`tiles.large` must be"),
        (b"[[1, 1e-07], [1000000000, 0.01]]", b"[[9, 1], [1, 1]]", "`curves.matmul` must be"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_named_with_its_cause_and_left_alone(config, old, new, cause):
    config.write_bytes(damaged := VERSION_1.replace(old, new))
    with pytest.warns(UserWarning, match=cause):
        assert store.find(PROCESSOR) is None
    with pytest.raises(store.BadFile):
        store.keep(PROCESSOR, store.parse(VERSION_1)[PROCESSOR])
    assert config.read_bytes() == damaged


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_notepad_saved_is_read(encoding):
    assert store.parse(VERSION_1.decode().replace("\n", "\r\n").encode(encoding)) == store.parse(VERSION_1)


def test_tune_sets_a_bad_file_aside_and_keeps_tiles_that_win(config, monkeypatch, capsys):
    for name, value in {"TUNED_SHAPES": [(300, 300, 300)], "LONGEST": 0, "WORTH_KEEPING": 1e6}.items():
        monkeypatch.setattr(measure, name, value)
    config.write_text("my notes")
    assert main(["tune", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)[PROCESSOR]["tiles"] == store.read()[PROCESSOR].tiles != {}
    assert config.with_suffix(".old").read_text() == "my notes"


def test_a_quick_tune_keeps_the_tiles_and_a_copy_of_an_edited_file(config):
    config.write_bytes(edited := VERSION_1 + b"# Measured with the lid open.\n")
    config.with_suffix(".old").write_text("my notes")
    assert main(["tune", "--quick"]) == 0
    assert store.read()[PROCESSOR].tiles == store.parse(VERSION_1)[PROCESSOR].tiles != {}
    store.keep("Another", store.read()[PROCESSOR])  # The file is now as we wrote it, so there is nothing to keep.
    others = {path.name: path.read_bytes() for path in config.parent.iterdir() if path != config}
    assert others == {"CONFIG.old": b"my notes", "CONFIG.old1": edited}


def test_the_kernels_use_the_tuned_tiles_for_shapes_nearby(config, monkeypatch):
    config.write_bytes(VERSION_1)
    store.use_tiles("cpu", PROCESSOR)
    planned, plan = [], matmul.plan_packed
    monkeypatch.setattr(matmul, "plan_packed", lambda *args: planned.append(args[4:]) or plan(*args))
    for side in (331, 700):
        a = te.randn(side, side)
        with te.use_backend("simd"):
            product = a @ a
        assert te.allclose(product, a @ a, atol=1e-3)
    assert planned == [(64, 48), ()]


def test_the_advice_counts_transfers(gpu):
    assert [te.best_device("matmul", size) for size in (32, 2048, (1, 4096, 4096))] == [CPU, gpu, CPU]
    assert te.best_device("elementwise", (4096, 4096)) is CPU
    assert advice.crossover("matmul", *map(advice.profile_of, (CPU, gpu))) == 128  # 42 µs against 41.
    with pytest.raises(ValueError, match="one of matmul"):
        te.best_device("conv", 3)


def test_without_a_gpu_nothing_is_measured_or_moved(config):
    f = te.compile(lambda x: x + 3, device="auto")
    assert [f(te.tensor(2.0)).item() for _ in range(3)] == [5] * 3
    assert te.best_device("matmul", 4096) is CPU and not config.exists()


def test_auto_moves_only_what_pays_and_shows_each_transfer(gpu):
    def f(large, small):
        return ((large @ large).relu() @ large).sum(), small @ small

    auto, given = te.compile(f, device="auto"), (te.randn(200, 200) / 9, te.randn(4, 4))
    for _ in range(3):
        assert all(te.allclose(a, b, rtol=1e-3) and a.device is CPU for a, b in zip(auto(*given), f(*given)))
    kernels = [(node.op, node.device, node.shape) for node in auto.graph().nodes if node.kind == "op"]
    assert [(op, shape) for op, _, shape in kernels if "transfer" in op] == [
        (f"transfer to {gpu.type}", (40_000,)),
        ("transfer to cpu", (1,)),
    ]
    assert ("matmul", "cpu", (4, 4)) in kernels and ("matmul", str(gpu), (200, 200)) in kernels


@pytest.mark.parametrize("split", [False, True])
def test_a_training_step_means_the_same_wherever_its_kernels_run(gpu, monkeypatch, split):
    monkeypatch.setattr(
        te.compiler.passes.costs,
        "cheapest",
        lambda step, *more: {at for at, free in enumerate(more[-1]) if free and at % 3},
    )
    losses = []
    for wrap in (lambda f: f, te.compile(device="auto" if split else gpu)):
        te.manual_seed(0)
        model, seen = mlp(5, 9, 3), te.zeros(2, 3)
        optimizer = te.optim.SGD(model.parameters(), 0.3, momentum=0.5)

        @wrap
        def step(x, y, model=model, optimizer=optimizer, seen=seen):
            optimizer.zero_grad()
            seen[1] += (logits := te.cat([model(x[:2]), model(x[2:])])).detach().mean(0)
            (loss := te.nn.functional.cross_entropy(logits, y)).backward()
            optimizer.step()
            x[0] = seen.sum()
            return loss.detach() + x.mean()

        losses.append(te.stack([step(te.randn(6, 5), te.randint(3, (6,))) for _ in range(7)]))
    assert te.allclose(*losses, atol=1e-4) and any("transfer" in node.op for node in step.graph().nodes)
