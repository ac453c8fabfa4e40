import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tinygrad_edu as te
from tinygrad_edu.utils.data import DistributedSampler

PROGRAMS = str(Path(__file__).with_name("programs.py"))
ROOT = Path(te.__file__).parents[1]


@pytest.fixture
def mpiexec(tmp_path):
    found = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    if not (found and te.distributed.is_available()):
        pytest.skip('needs MPI: pip install "tinygrad-edu[mpi]"')
    path = os.pathsep.join(map(str, [ROOT, ROOT / "kernels", ROOT / "widgets", *sys.path]))

    def run(ranks, *program, options=(), prefix=(), **variables):
        return subprocess.run(
            [*prefix, found, *options, "-n", str(ranks), sys.executable, *map(str, program)],
            env={**os.environ, "PYTHONPATH": path, **variables},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=240,
        )

    return run


def assert_all_agree(job, ranks):
    assert job.returncode == 0 and job.stdout.count(f"of {ranks} agrees") == ranks, job.stdout + job.stderr


@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_match_one_process_on_the_joined_batch(mpiexec, ranks):
    assert_all_agree(mpiexec(ranks, PROGRAMS, "everything"), ranks)


@pytest.mark.gpu
def test_cuda_tensors_travel_by_nccl_between_as_many_gpus_as_there_are(mpiexec):
    gpus = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout.count("(UUID: GPU-")
    assert_all_agree(mpiexec(gpus, PROGRAMS, "everything", "cuda", "nccl"), gpus)


@pytest.mark.gpu
def test_cuda_tensors_travel_through_the_host(mpiexec):
    assert_all_agree(mpiexec(2, PROGRAMS, "everything", "cuda"), 2)


def wire_of(host):
    return json.loads(subprocess.check_output(["ip", "-n", host, "-j", "-s", "link", "show", "wire"]))[0]


@pytest.fixture
def two_hosts(tmp_path):
    """Two network namespaces, joined by a virtual cable. Gives their names, and a stand-in for ssh."""
    names = [f"te{os.getpid()}{letter}" for letter in "ab"]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("needs Linux's iproute2, and the superuser's right to make network namespaces")
    commands = [f"netns add {names[1]}", f"link add wire netns {names[0]} type veth peer wire netns {names[1]}"]
    for number, name in enumerate(names, start=1):
        settings = f"addr add 10.77.0.{number}/24 dev wire", "link set wire up", "link set lo up"
        commands += [f"-n {name} {setting}" for setting in settings]
    shell = tmp_path / "enter"
    shell.write_text(
        f'#!/bin/sh\n[ "$1" = -x ] && shift\n[ "$1" = 10.77.0.1 ] && n={names[0]} || n={names[1]}\nshift\n'
        'exec ip netns exec $n sh -c "$*"\n'
    )
    shell.chmod(0o755)
    try:
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        deadline = time.monotonic() + 30  # The kernel takes up to a second to notice the cable, and MPI does not wait.
        while any(wire_of(name)["operstate"] != "UP" for name in names):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        yield names, shell
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


@pytest.mark.slow
def test_ranks_on_two_hosts_match_one_process(mpiexec, two_hosts):
    names, shell = two_hosts
    options = ["-launcher", "ssh", "-launcher-exec", shell, "-iface", "wire", "-hosts", "10.77.0.1:2,10.77.0.2:2"]
    inside = ["ip", "netns", "exec", names[0]]
    job = mpiexec(4, PROGRAMS, "everything", options=options, prefix=inside, UCX_TLS="tcp,self", FI_PROVIDER="tcp")
    assert_all_agree(job, 4)
    assert wire_of(names[1])["stats64"]["tx"]["bytes"] > 100_000  # The gradients did cross it.


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("raises", "Rank 1 raised ZeroDivisionError, so the job ends"),
        ("returns", "Rank 1 has left while rank 0 waits for it"),
        ("hangs", "past the group's timeout"),
        ("differs", "The model on rank 1 has other parameters"),
        ("forgets", "`spare` got no gradient"),
    ],
)
def test_a_rank_in_trouble_ends_the_job_with_a_message(mpiexec, program, message):
    job = mpiexec(2, PROGRAMS, program)
    assert job.returncode != 0 and message in job.stderr


@pytest.mark.slow
def test_train_follows_one_process_and_resumes_after_a_rank_is_killed(mpiexec, tmp_path):
    train = "-m", "tinygrad_edu", "train", "digits", "--json"
    killed = mpiexec(3, PROGRAMS, "dies", "shared.safetensors")
    assert killed.returncode != 0 and "Killed" in killed.stdout + killed.stderr
    assert len(te.load(tmp_path / "shared.safetensors")["losses"]) == 10
    resumed = mpiexec(2, *train, "--resume", "shared.safetensors")
    alone = mpiexec(1, *train, "--steps", 30, "--checkpoint", "alone.safetensors")
    assert json.loads(resumed.stdout)["steps"] == json.loads(alone.stdout)["steps"] == 30  # One report, from rank 0.
    shared, single = (te.load(tmp_path / f"{name}.safetensors")["losses"] for name in ("shared", "alone"))
    assert te.allclose(shared, single, atol=1e-4)


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("size", "ranks"), [(10, 4), (8, 2), (2, 5), (0, 2)])
def test_the_sampler_deals_as_pytorchs_does(torch, size, ranks, drop_last):
    for rank in range(ranks):
        kinds = DistributedSampler, torch.utils.data.DistributedSampler
        ours, theirs = (kind(range(size), ranks, rank, shuffle=False, drop_last=drop_last) for kind in kinds)
        assert list(ours) == list(theirs) and len(ours) == len(theirs)


def test_ranks_shuffle_alike_and_anew_in_each_epoch():
    samplers = [DistributedSampler(range(12), 3, rank) for rank in range(3)]
    first = [list(sampler) for sampler in samplers]
    samplers[0].set_epoch(1)
    assert sorted(sum(first, [])) == list(range(12)) and list(samplers[0]) != first[0]


def test_without_a_group_the_error_says_what_to_call():
    with pytest.raises(RuntimeError, match="init_process_group"):
        te.nn.parallel.DistributedDataParallel(te.nn.Linear(1, 1))
