"""Grades a submission in a process of its own, which is stopped if it takes too much time or memory."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ..simulator import NoCompiler
from .report import Grade
from .task import load

SECONDS, MEGABYTES = 60, 2048


def _supervise(process: subprocess.Popen[bytes], seconds: float, megabytes: int) -> tuple[str, str] | None:
    """Waits for the process, or says which limit it broke. Memory is watched rather than capped, since a GPU's driver
    reserves far more addresses than it uses, and Windows and macOS have no cap to set."""
    import psutil

    deadline = time.monotonic() + seconds
    while process.poll() is None:
        if time.monotonic() > deadline:
            return "time_limit", f"Compiling and running it took over {seconds:g} seconds. Is a loop endless?"
        with contextlib.suppress(psutil.Error):  # It may just have ended.
            worker = psutil.Process(process.pid)
            if sum(each.memory_info().rss for each in (worker, *worker.children())) > megabytes << 20:
                return "memory_limit", f"Compiling and running it took over {megabytes} MB. Is an array far too large?"
        time.sleep(0.02)
    return None


def grade(
    task: str | os.PathLike[str],
    source: str,
    *,
    seed: int | None = None,
    gpu: bool = True,
    seconds: float = SECONDS,
    megabytes: int = MEGABYTES,
) -> Grade:
    """Checks CUDA C against a task. If there is a GPU, and `gpu` is left on, it is also timed there."""
    found, seed = load(task), secrets.randbits(32) if seed is None else seed
    if seed < 0 or not seconds > 0 or megabytes <= 0:
        raise ValueError("The limits on time and memory must be positive, and the seed must not be negative.")
    with tempfile.TemporaryDirectory() as folder:
        question, answer, log = (Path(folder, name) for name in ("question", "answer", "log"))
        request = {"folder": str(found.folder), "source": source, "seed": seed, "gpu": gpu, "answer": str(answer)}
        # The simulator gives up well before the process is stopped, since it can say which loop does not end.
        question.write_text(json.dumps({**request, "seconds": seconds / 6}))
        with question.open() as reading, log.open("w") as writing:
            process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.worker"],
                stdin=reading,
                stdout=subprocess.DEVNULL,
                stderr=writing,
                cwd=folder,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))},
            )
            try:
                broken = _supervise(process, seconds, megabytes)
            finally:
                process.kill()
                process.wait()
        if not broken and process.returncode:
            last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
            broken = "crash", f"The process that ran it ended with code {process.returncode}. {last_words}"
        if broken:
            return Grade(found.name, seed, reason=broken[0], message=broken[1])
        result = json.loads(answer.read_text(encoding="utf-8"))
    if "no_compiler" in result:
        raise NoCompiler(result["no_compiler"])
    if "error" in result:
        raise ValueError(result["error"])
    return Grade(**result["grade"])
