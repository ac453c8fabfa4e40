"""One contestant in a process of its own. `Worker` is the parent's end, and `serve` the child's."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
import time
from typing import Any

from numpy.typing import NDArray

from .cases import Arrays, Case
from .contestants import ENTRIES, Contestant

CHECKED_RUNS = 5  # By the last, whatever compiles is replaying, and four updates have moved the weights.

#: Set for some other purpose, these would hold a peer back. The first can halve OpenBLAS's speed.
_HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_WAIT_POLICY", "MKL_ENABLE_INSTRUCTIONS")
_THREADS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "CPU_COUNT",
    "NPROC",
)


def environment(threads: int) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _HANDICAPS}
    return kept | dict.fromkeys(_THREADS, str(threads))


class Session:
    """What a worker can be asked."""

    def __init__(self, contestant: Contestant) -> None:
        self.contestant = contestant

    def version(self) -> str:
        return self.contestant.version

    def start(self, case: Case, inputs: Arrays) -> list[list[NDArray[Any]]]:
        """The results of the first run, and of the last that is checked."""
        self.run = getattr(self.contestant, case.kind)(case, inputs)
        runs = [[self.contestant.to_numpy(x).copy() for x in self.run()] for _ in range(CHECKED_RUNS)]
        return [runs[0], runs[-1]]

    def turn(self, seconds: float) -> float:
        """The mean time of a run, over so many seconds. One run before them warms the caches and wakes the threads."""
        self.contestant.wait(self.run())
        start, count = time.perf_counter(), 0
        while not count or time.perf_counter() - start < seconds:
            results, count = self.run(), count + 1
        self.contestant.wait(results)
        return (time.perf_counter() - start) / count

    def until_replay(self, case: Case, inputs: Arrays) -> float:
        """The seconds that the first runs take, with all their compiling."""
        start = time.perf_counter()
        self.start(case, inputs)
        return time.perf_counter() - start

    def dispatch(self, size: int) -> dict[str, float]:
        from .dispatch import overhead

        return overhead(size)


def _settle() -> None:
    """Idle threads spin for a while before they sleep, which would slow down whoever has the next turn."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def serve(name: str, device: str, threads: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints stays out of the answers.
    session = Session(ENTRIES[name].make(device, int(threads)))
    while question := pickle.load(sys.stdin.buffer):
        try:
            answer = getattr(session, question[0])(*question[1:])
        except Exception as error:  # A peer can raise anything, and the others go on without it.
            answer = RuntimeError(f"{type(error).__name__}: {str(error).strip()[:300]}")
        _settle()
        pickle.dump(answer, answers)
        answers.flush()


class Worker:
    def __init__(self, name: str, device: str, threads: int, **variables: str) -> None:
        self.name, self._log = name, tempfile.TemporaryFile()  # noqa: SIM115  # `close` closes it.
        command = [
            sys.executable,
            "-c",
            f"import sys, {__name__} as worker; worker.serve(*sys.argv[1:])",
            name,
            device,
            str(threads),
        ]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process: Any = subprocess.Popen(command, env=environment(threads) | variables, **pipes)

    def ask(self, *question: Any) -> Any:
        """Calls a method of the child's `Session`."""
        try:
            pickle.dump(question, self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (EOFError, OSError):
            self._process.wait()
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().split("\n")[-1]
            raise RuntimeError(f"its process ended with code {self._process.returncode}: {last_words}") from None
        if isinstance(answer, RuntimeError):
            raise answer
        return answer

    def close(self) -> None:
        try:
            self._process.communicate(pickle.dumps(None), timeout=5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
        self._log.close()
