"""`DataLoader` with workers. Datasets are local classes, which travel by value as those of a notebook's cell do."""

import copy
import gc
import importlib
import os
import random
import signal
import subprocess
import sys
import textwrap
import threading
import time
from collections import namedtuple

import numpy as np
import psutil
import pytest

import tinygrad_edu as te
from tinygrad_edu.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset, get_worker_info

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def dataset(get, size=8, **attributes):
    made = type("Made", (Dataset,), {"__getitem__": get, "__len__": lambda self: size})()
    vars(made).update(attributes)
    return made


def stream(iterate):
    return type("Stream", (IterableDataset,), {"__iter__": iterate})()


def samples(loader):
    return te.cat(list(loader)).tolist()


def running(pids):
    def runs(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 20
    while any(map(runs, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(runs, pids))


def test_each_worker_has_its_own_open_file_and_buffer(tmp_path):
    def get(self, index):
        self.file = self.file or open(path, "rb", buffering=0)  # noqa: SIM115
        self.file.seek(index)
        time.sleep(0.002)
        self.file.readinto(self.buffer)
        time.sleep(0.002)
        return self.buffer[0]

    (path := tmp_path / "records").write_bytes(bytes(range(50)))
    records = dataset(get, 50, file=None, buffer=bytearray(1))
    assert samples(DataLoader(records, 3, num_workers=2)) == list(range(50)) and records.file is None


def test_every_generator_differs_by_worker_and_pass_and_a_seed_repeats_them():
    uniform, rand, generator = random.uniform, np.random.rand, te.default_generator  # Each holds a global generator.

    def get(self, index):
        time.sleep(random.SystemRandom().uniform(0, 0.005))
        ours = [te.rand((), dtype=te.float64, generator=each).item() for each in (None, generator)]
        return np.array([*ours, random.random(), np.random.rand(), uniform(0, 1), rand()])

    def two_passes(seed):
        te.manual_seed(seed)
        return samples(loader) + samples(loader)

    loader = DataLoader(dataset(get), num_workers=2)
    first = two_passes(1)
    assert len(np.unique(first)) == 2 * 8 * 6 and two_passes(1) == first != two_passes(2)


def test_generators_that_a_dataset_holds_do_not_repeat_between_workers_or_passes():
    def get(self, index):
        ours = te.rand((), dtype=te.float64, generator=self.ours).item()
        return np.array([ours, *(generator.random() for generator in self.others)])

    others = [np.random.default_rng(0), np.random.default_rng(1), np.random.RandomState(0), random.Random(0)]
    loader = DataLoader(dataset(get, 4, ours=te.Generator(), others=others), num_workers=2)
    first = samples(loader) + samples(loader)
    te.manual_seed(0)
    assert len(np.unique(first)) == 2 * 4 * 5 and samples(loader) == first[:4]


def test_a_streams_workers_agree_on_a_shuffle_that_is_new_in_each_pass():
    generator = np.random.default_rng(0)
    loader = DataLoader(stream(lambda self: iter(generator.permutation(20)[get_worker_info().id :: 2])), num_workers=2)
    first, second = samples(loader), samples(loader)
    assert first != second and sorted(first) == sorted(second) == list(range(20))


def test_the_number_of_workers_changes_neither_the_order_nor_later_random_numbers():
    def run(workers):
        te.manual_seed(0)
        loader = DataLoader(range(20), 3, shuffle=True, num_workers=workers)
        return samples(loader), samples(loader), te.rand(2).tolist()

    assert run(0) == run(2)


def test_worker_init_fn_prepares_the_workers_own_copy_and_may_print(capsys):
    def prepare(number):
        info = get_worker_info()
        info.dataset.mark = 100 * info.num_workers + 10 * number + (info.seed == te.initial_seed())
        print("ready", info.id)
        os.write(1, b"as a library in C would\n")

    loader = DataLoader(dataset(lambda self, index: self.mark, 4), num_workers=2, worker_init_fn=prepare)
    assert samples(loader) == [201, 211, 201, 211] and get_worker_info() is None
    assert capsys.readouterr().out == "ready 0\nready 1\n"


@pytest.mark.parametrize(("drop_last", "rest"), [(False, [[6]]), (True, [])])
def test_a_stream_is_shared_out_in_pytorchs_order(drop_last, rest):
    def part(self):
        return iter([[0, 1], [2, 3, 4, 5, 6]][get_worker_info().id])

    loader = DataLoader(stream(part), 2, num_workers=2, drop_last=drop_last)
    assert [[batch.tolist() for batch in loader] for _ in range(2)] == [[[0, 1], [2, 3], [4, 5], *rest]] * 2


def test_a_stream_that_does_not_share_itself_out_is_not_repeated():
    whole = stream(lambda self: iter(range(5)))
    assert samples(DataLoader(whole, 2, num_workers=2)) == [0, 1, 2, 3, 4]
    with pytest.raises(ValueError, match="get_worker_info"):
        list(DataLoader(whole, num_workers=2, worker_init_fn=abs))


def test_processes_are_kept_between_passes_but_each_pass_copies_the_dataset_anew():
    def get(self, index):
        self.calls += 1
        return np.array([os.getpid(), self.epoch, self.calls])

    loader = DataLoader(source := dataset(get, 2, epoch=0, calls=0), num_workers=1)
    (pid, *_), _ = samples(loader)
    source.epoch = 1
    assert samples(loader) == [[pid, 1, 1], [pid, 1, 2]]
    persistent = DataLoader(source, num_workers=1, persistent_workers=True)
    assert [sample[2] for sample in samples(persistent) + samples(persistent)] == [1, 2, 3, 4]


def test_passes_that_are_left_early_or_overlap_do_not_mix():
    loader = DataLoader(range(9), 2, num_workers=1)
    assert [next(iter(loader)).tolist() for _ in range(3)] == [[0, 1]] * 3
    assert [(a.tolist(), b.tolist()) for a, b in zip(loader, loader)][-2:] == [([6, 7], [6, 7]), ([8], [8])]
    assert samples(loader) == list(range(9)) and len(copy.deepcopy(loader)) == 5


def test_a_module_that_was_reloaded_and_a_new_folder_reach_the_workers(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited.py").write_text("def change(x): return x")
    edited = importlib.import_module("edited")
    monkeypatch.setitem(sys.modules, "edited", edited)
    loader = DataLoader(dataset(lambda self, index: (edited.change(1), os.getcwd()), 1), None, num_workers=1)
    assert list(loader) == [[1, os.getcwd()]]
    (tmp_path / "edited.py").write_text("def change(x): return x + 10")
    importlib.reload(edited)
    assert list(loader) == [[11, os.getcwd()]]
    monkeypatch.chdir(tmp_path)
    assert list(loader) == [[11, os.getcwd()]]


def test_a_class_that_comes_back_is_the_original_untouched():
    class Sample(namedtuple("Sample", "x")):
        def scaled(self):
            return self.x * scale

    scale, method = 2, Sample.scaled
    (batch,) = DataLoader(dataset(lambda self, index: Sample(te.ones(2)), 1), num_workers=1)
    scale = 3
    assert type(batch) is Sample and Sample.scaled is method and batch.scaled().add_(1).tolist() == [[4, 4]]


def test_an_error_keeps_its_kind_and_its_traceback_and_the_pass_can_go_on():
    class Corrupt(Exception):
        pass

    class Odd(Exception):
        def __init__(self, a, b):
            super().__init__(f"{a} and {b}")

    def get(self, index):
        if index < 2:
            raise Odd(1, 2) if index else Corrupt("picture 0")
        return (te.ones(1, requires_grad=True) * 2, threading.Lock(), 7)[index - 2]

    batches = iter(DataLoader(dataset(get, 5), None, num_workers=2))
    with pytest.raises(Corrupt, match="picture 0") as raised:
        next(batches)
    assert "worker 0" in raised.value.__notes__[0] and "in get" in raised.value.__notes__[0]
    for kind, message in ((RuntimeError, "Odd: 1 and 2"), (RuntimeError, "lose its graph"), (TypeError, "lock")):
        with pytest.raises(kind, match=message):
            next(batches)
    assert list(batches) == [7]


@pytest.mark.parametrize(
    ("get", "options", "kind", "message"),
    [
        (lambda self, index: os._exit(3), {}, RuntimeError, "worker 0 died, with exit code 3"),
        (lambda self, index: time.sleep(100), {"timeout": 0.5}, RuntimeError, "timeout of 0.5"),
        (lambda self, index: 0, {"worker_init_fn": lambda number: 1 / number}, ZeroDivisionError, "division"),
        (lambda self, index, lock=threading.Lock(): 0, {}, TypeError, "cannot copy.*lock.*num_workers=0"),  # noqa: B008
    ],
    ids=["dies", "hangs", "cannot start", "cannot be pickled"],
)
def test_a_worker_in_trouble_is_an_error_and_leaves_no_process(get, options, kind, message):
    before = set(psutil.Process().children())
    loader = DataLoader(dataset(get), num_workers=1, **options)
    with pytest.raises(kind, match=message):
        list(loader)
    assert not running([child.pid for child in set(psutil.Process().children()) - before])


def test_workers_end_with_their_loader():
    loader = DataLoader(dataset(lambda self, index: os.getpid()), num_workers=2)
    pids = set(samples(loader))
    assert len(pids - {os.getpid()}) == 2
    del loader
    gc.collect()
    assert not running(pids)


def test_the_main_process_loads_where_there_can_be_no_other_or_none_would_help(monkeypatch):
    def no_processes(*args, **options):
        raise OSError("no more processes")

    monkeypatch.setattr(subprocess, "Popen", no_processes)
    with pytest.warns(UserWarning, match="no more processes"):
        assert samples(DataLoader(range(3), num_workers=2)) == [0, 1, 2]
    monkeypatch.setattr(subprocess, "Popen", None)
    assert [x.tolist() for (x,) in DataLoader(TensorDataset(te.arange(3)), 2, num_workers=2)] == [[0, 1], [2]]
    monkeypatch.setattr(sys, "platform", "emscripten")
    assert samples(DataLoader(range(3), num_workers=2)) == [0, 1, 2]


SCRIPT = """
    import os, signal, time
    from tinygrad_edu.utils.data import DataLoader

    signal.signal(signal.SIGINT, signal.default_int_handler)
    print("started", flush=True)

    class Pids:
        def __len__(self):
            return {size}

        def __getitem__(self, index):
            time.sleep(1000 * (index > 1))
            return os.getpid()

    loader = DataLoader(Pids(), num_workers=2)
    for pid in loader:
        print(pid.item(), flush=True)
"""


def start(folder, *arguments, size):
    (folder / "script.py").write_text(textwrap.dedent(SCRIPT.format(size=size)))
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, **options)


@pytest.mark.parametrize("arguments", [["script.py"], ["-c", "import script"]], ids=["run", "imported"])
def test_a_script_with_no_main_guard_runs_once(arguments, tmp_path):
    output, errors = start(tmp_path, *arguments, size=2).communicate(timeout=100)
    started, *pids = output.split()
    assert (started, len(set(pids)), errors) == ("started", 2, "") and not running(list(map(int, pids)))


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_busy_workers_end_quietly_however_the_main_process_does(name, tmp_path):
    script = start(tmp_path, "script.py", size=9)
    _, *pids = (script.stdout.readline() for _ in range(3))
    os.killpg(script.pid, getattr(signal, name))  # As a terminal does.
    errors = script.communicate(timeout=100)[1]
    assert errors.count("Traceback") == (name == "SIGINT") and not running(list(map(int, pids)))
