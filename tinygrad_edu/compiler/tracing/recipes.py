"""Given like arguments, built-in code does the same again. So watch it once, and from then on follow the recipe."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from ..._tensor import Tensor
from ...autograd.calls import Call
from ...core.device import Device
from ...core.site import Site
from ...core.storage import Storage, tick
from ...core.undoing import undoing
from ..runtime.interpreter import Checker
from .describing import Arguments, Unrepeatable
from .forms import Action, Datum, Entry, Form, Operand, Placed, Source, filled_in
from .pending import Pending, Promise
from .rebuilding import Rebuild, Rebuilder
from .tape import Tape, is_shared, lastingly


class Recipe(NamedTuple):
    """Its form has blanks for the storages of the arguments, then for `others`, and then for `new` ones."""

    form: Form
    others: list[Storage]  # That it reaches by itself.
    new: list[tuple[int, Device]]
    overwritten: list[int]  # Of the arguments and the others.
    data: list[bytes]
    sources: list[Source]
    rebuild: Rebuild
    checker: Checker | None

    def follow(
        self, tape: Tape, given: Arguments, calls: Sequence[Call], who: tuple[str, Site]
    ) -> list[Storage] | None:
        """Puts the kernels on the tape, and returns the storages for `rebuild`. None if the Python has to run."""
        form, others, new, overwritten, data, sources, _, checker = self
        if not form.actions and not (new or sources):  # It only makes views.
            return given.storages + others
        if overwritten and not tape.is_frozen and any(map(is_shared, given.storages)):
            return None  # Two storages may then overlap, which no description tells.
        storages, offsets = given.storages + others, given.offsets + [0] * (len(others) + len(new))
        if checker:
            ahead: Any = {blank: tape.ahead(storages[blank]) for blank in checker.blanks}
            if None in ahead.values() or not lastingly(checker.passes, ahead, offsets):
                return None
        for nbytes, device in new:
            storages.append(Pending(tape, nbytes, device))
        if overwritten:
            _announce_writes(overwritten, given.tensors, storages, who)
        if sources:
            data = data[:]
            for position, read in sources:
                values = read()
                if position is not None:
                    data[position] = values.tobytes()
        tape.append(form, storages, offsets, data, calls, sources)
        return storages


def _announce_writes(blanks: list[int], tensors: list[Tensor], storages: list[Storage], who: tuple[str, Site]) -> None:
    if log := undoing.get():
        for blank in blanks:
            if blank < len(tensors):
                log.before_write(tensors[blank])
    now = tick()
    for blank in blanks:
        storages[blank].version, storages[blank].last_write = now, who


def state_of(tensors: Sequence[Tensor]) -> list[Any]:
    """What an op could change about them, other than their values."""
    return [(x._storage, x._layout, x._node, None if x._base is None else x._base._node) for x in tensors]


class Lesson:
    """Make it before the code runs, and ask for the recipe afterwards."""

    def __init__(self, tape: Tape) -> None:
        self._tape, self.started = tape, tick()
        self._first_entry, self._first_promise, self._calm = len(tape.entries), len(tape.promises), tape.disturbances

    def calls(self) -> list[Call]:
        entries = self._tape.entries[self._first_entry :]
        return list(dict.fromkeys(chain.from_iterable(entry.calls for entry in entries)))

    def recipe(self, given: Arguments, result: Any, calls: Sequence[Call], call: Call | None = None) -> Recipe | None:
        """Also joins the code's entries on the tape into one, just as following the recipe would have written it."""
        tape = self._tape
        with tape.lock:
            if tape.disturbances != self._calm:
                return None
            try:
                recipe, storages = self._learned(given, result, calls, call)
            except Unrepeatable:
                return None
            if len(tape.entries) > self._first_entry:
                offsets = given.offsets + [0] * (len(storages) - len(given.offsets))
                tape.join(self._first_entry, recipe.form, storages, offsets, recipe.data, calls, recipe.sources)
        return recipe

    def _learned(
        self, given: Arguments, result: Any, calls: Sequence[Call], call: Call | None
    ) -> tuple[Recipe, list[Storage]]:
        tape = self._tape
        entries = [entry.original or entry for entry in tape.entries[self._first_entry :]]
        actions, promised = list(filled_in(entries)), tape.promises[self._first_promise :]
        used = dict.fromkeys(x.handle for action in actions for x in action.args if type(x) is Placed)
        arguments = [storage.promise or storage for storage in given.storages]
        new = {each: storage for each in promised if (storage := each()) is not None}
        known = {*arguments, *promised}
        others = [each for each in used if each not in known and isinstance(each, (Storage, Promise))]
        handles: list[Any] = [*arguments, *others, *new]
        blanks = {handle: at for at, handle in reversed(list(enumerate(handles)))}
        temporaries: list[Any] = [handle for handle in used if handle not in blanks]
        blanks |= {handle: at for at, handle in enumerate(temporaries, len(handles))}
        causes = {each: at for at, each in reversed(list(enumerate(calls)))}

        def blanked(x: Any) -> Any:
            if type(x) is Placed:
                blank = blanks[x.handle]
                base = given.offsets[blank] if blank < len(arguments) else 0
                return Operand(blank, x.layout.offset * x.dtype.itemsize - base, *x.layout[:2], x.dtype)
            return Datum(x.kind, x.position) if type(x) is Datum and x.position is not None else x

        joined = tuple(
            Action(primitive, tuple(map(blanked, args)), causes.get(cause, causes.get(cause.undoes, 0)), phase)
            for primitive, args, cause, phase in actions
        )
        form = tape.plans.form(len(handles), tuple(each.size for each in temporaries), joined)
        overwritten = [blank for blank in form.writes if blank < len(arguments) + len(others)]
        reached = [each() if isinstance(each, Promise) else each for each in others]
        if None in reached or not _stays_within(form, given):
            raise Unrepeatable
        if not tape.is_frozen and max(overwritten, default=-1) >= len(arguments):
            raise Unrepeatable  # It has filled one of the engine's caches, which it will not do again.
        data: list[bytes] = []
        sources: list[Source] = []
        for entry in entries:
            sources += [(None if position is None else len(data) + position, read) for position, read in entry.sources]
            data += entry.data
        storages: list[Any] = [*given.storages, *reached, *new.values()]
        rebuild = Rebuilder(given.tensors, storages, call, self.started).function(result)
        checker, outside = None, len(arguments) + len(others)
        if form.has_checks and not tape.must_be_whole:
            if sources or min(form.checks.writes, default=outside) < outside:
                raise Unrepeatable
            checker = lastingly(Checker, Entry(form, handles, [0] * len(handles), data, calls), outside)
        sizes = [each.size for each in new]
        return Recipe(form, reached, sizes, overwritten, data, sources, rebuild, checker), storages  # type: ignore[arg-type]


def _stays_within(form: Form, given: Arguments) -> bool:
    """Whether it touches only the arguments' own bytes. Other arguments may have less around them."""
    reach: dict[Storage, tuple[int, int]] = {}
    for x, offset in zip(given.tensors, given.offsets):
        first, end = extent = Operand(0, offset, *x._layout[:2], x.dtype).extent
        lowest, highest = reach.get(x._storage, extent)
        reach[x._storage] = min(first, lowest), max(end, highest)
    for blank, (first, end) in form.extents.items():
        if blank < len(given.tensors):
            lowest, highest = reach[given.storages[blank]]
            if given.offsets[blank] + first < lowest or given.offsets[blank] + end > highest:
                return False
    return True
