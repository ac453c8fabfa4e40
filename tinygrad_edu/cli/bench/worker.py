"""A process to measure in, where a peer can be loaded and can crash. `Worker` is our end, and `serve` the child's."""

from __future__ import annotations

import os
import pickle
import pkgutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .gate import Disagreement


def call(function: str, *args: Any, **options: Any) -> Any:
    """A function of this package is named as in "parts.pool:measure", so that only its own process imports it."""
    result = pkgutil.resolve_name(f"{__package__}.{function}")(*args, **options)
    return list(result) if isinstance(result, Iterator) else result


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints stays out of the answers.
    while question := pickle.load(sys.stdin.buffer):
        try:
            answer = call(*question[0], **question[1])
        except Disagreement as error:
            answer = RuntimeError(str(error))
        except Exception as error:  # A peer can raise anything, and the other cases should still be run.
            kind = "" if type(error) is RuntimeError else f"{type(error).__name__}: "
            answer = RuntimeError(kind + str(error).strip()[:300])
        pickle.dump(answer, answers)
        answers.flush()


class Worker:
    """It starts at the first question, and again if it has died."""

    def __init__(self, environment: dict[str, str] | None = None) -> None:
        self._environment = environment
        self.process: Any = None

    def ask(self, *question: Any, limit: float | None = None, **options: Any) -> Any:
        """Does `call` in the child. A RuntimeError says if that failed, or took more seconds than the `limit`."""
        if self.process is None:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115  # `close` closes it.
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
            command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
            self.process = subprocess.Popen(command, env=self._environment, **pipes)
        process, is_late = self.process, threading.Event()

        def stop() -> None:
            is_late.set()
            process.kill()

        alarm = threading.Timer(limit or 0, stop)
        try:
            if limit:
                alarm.start()
            pickle.dump((question, options), process.stdin)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            last_words = self.close()
            ended = f"its process ended with code {process.returncode}: {last_words}"
            raise RuntimeError(f"it was stopped after {limit:g} s" if is_late.is_set() else ended) from None
        finally:
            alarm.cancel()
        if isinstance(answer, RuntimeError):
            raise answer
        return answer

    def close(self) -> str:
        """Returns the last line that the child printed."""
        process, self.process = self.process, None
        if process is None:
            return ""
        with suppress(subprocess.TimeoutExpired):
            process.communicate(pickle.dumps(None), timeout=5)
        process.kill()
        process.wait()
        with self._log as log:
            log.seek(0)
            return log.read().decode(errors="replace").strip().split("\n")[-1]
