"""An exercise: the learner writes a real part of the engine, has it checked, and plugs it in.

Each is one module in `exercises/`, which defines:

    HINTS                        texts, from a nudge to nearly the answer
    solution                     the part, as the learner might write it
    test(part, random)           tries the part on one random input, and raises `Wrong` with what is amiss
    overrides(part)              puts the part into the table of ops, and returns each `override`
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import os
import pkgutil
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_edu_kernels.table import override, without
from tinygrad_edu_kernels.text import printable

from ..autograd.modes import aside, enable_grad
from ..core.elementwise import make_plan
from ..core.site import is_ours
from ..records import plugged
from . import exercises
from .showing import Note, code_block

TRIALS = 30


class Wrong(Exception):
    """Says to the learner on what input the part failed, and how."""


@dataclass(frozen=True)
class Verdict:
    """True if the part is right."""

    ok: bool
    message: str

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"{'✓' if self.ok else '✗'} {self.message}"

    def __str__(self) -> str:
        return printable(repr(self))

    def _ipython_display_(self) -> None:
        print(self)  # nbgrader would try to read a cell's result as a mark.


@dataclass(frozen=True, repr=False)
class Plug(Verdict):
    """What `plug_in` returns. As a `with` block, it takes the part out again at the end."""

    exercise: Exercise

    def __enter__(self) -> Plug:
        return self

    def __exit__(self, *exception: object) -> None:
        self.exercise.unplug()


class Exercise:
    """A part of the engine for you to write. A wrong or missing answer raises nothing, so a notebook runs on."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._module = importlib.import_module(f"{exercises.__name__}.{name}")
        self._hints_given = 0
        self._overrides: list[override] = []
        self._part_name = ""

    def check(self, part: Callable[..., Any]) -> Verdict:
        """Tries `part` on random inputs, new ones each time, and says what is wrong.

        While nbgrader runs the notebook, a failure raises AssertionError, which is how a cell loses its point.
        """
        if "NBGRADER_EXECUTION" not in os.environ:
            return self._tried(part)
        with contextlib.redirect_stderr(io.StringIO()):  # A progress bar or a warning would lose the point too.
            verdict = self._tried(part)
        if not verdict:
            raise AssertionError(verdict.message)
        return verdict

    def _tried(self, part: Callable[..., Any]) -> Verdict:
        """Against the engine as it came, with every plugged part taken out meanwhile."""
        plugged_in = [each for loaded in _loaded.values() for each in loaded._overrides]
        _forget_plans()
        try:
            with without(plugged_in), aside(), enable_grad():
                random = np.random.default_rng()
                for _ in range(TRIALS):
                    self._module.test(part, random)
        except NotImplementedError:
            return Verdict(False, "Not written yet.")
        except Wrong as wrong:
            return Verdict(False, str(wrong))
        except Exception as error:
            return Verdict(False, f"It raised {type(error).__name__}: {error}{_learners_line(error)}")
        finally:
            _forget_plans()
        return Verdict(True, f"Right on {TRIALS} random inputs.")

    def plug_in(self, part: Callable[..., Any], *, even_if_wrong: bool = False) -> Plug:
        """Checks `part`. If it is right, the engine runs it in place of its own from now on."""
        self.unplug()
        verdict = self._tried(part)
        if not (verdict or even_if_wrong):
            return Plug(False, f"{verdict.message} The engine keeps its own part.", self)
        self._part_name = name = getattr(part, "__name__", self.name)

        @functools.wraps(part)
        def counted(*args: Any, **kwargs: Any) -> Any:
            plugged.runs[self.name, name] = plugged.runs.get((self.name, name), 0) + 1
            return part(*args, **kwargs)

        self._overrides = self._module.overrides(counted)
        _forget_plans()
        return Plug(verdict.ok, f"{verdict.message} The engine now runs your {name}.", self)

    def unplug(self) -> None:
        """Gives the engine its own part back."""
        while self._overrides:
            self._overrides.pop().remove()
            _forget_plans()
        plugged.runs.pop((self.name, self._part_name), None)
        self._part_name = ""

    def hint(self) -> Note:
        """One more hint each time."""
        hints = self._module.HINTS
        self._hints_given = min(self._hints_given + 1, len(hints))
        return Note(
            "\n\n".join(f"**Hint {n} of {len(hints)}.** {hints[n - 1]}" for n in range(1, self._hints_given + 1))
        )

    def solution(self) -> Note:
        """One right answer."""
        return Note(code_block(self._module.solution))

    def __repr__(self) -> str:
        return f"Exercise {self.name!r}, with .check(part), .plug_in(part), .unplug(), .hint() and .solution()"


def _forget_plans() -> None:
    """A plan that was made with one broadcast must not stand in for another."""
    make_plan.cache_clear()


def _learners_line(error: Exception) -> str:
    lines = [
        (frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__) if not is_ours(frame.f_code)
    ]
    return f" (in {lines[0][0].co_name}, line {lines[0][1]})." if lines else "."


_loaded: dict[str, Exercise] = {}


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(exercises.__path__) if not module.name.startswith("_")]


def exercise(name: str) -> Exercise:
    """The exercise of that name; the same object each time, so a cell can be run again."""
    if name not in names():
        raise ValueError(f"There is no exercise {name!r}. There are: {', '.join(names())}.")
    if name not in _loaded:
        _loaded[name] = Exercise(name)
    return _loaded[name]
