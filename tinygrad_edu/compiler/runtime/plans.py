"""What one compiled function keeps from call to call, and how it decides to run a piece of its tape."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tinygrad_edu_kernels.locks import renewed_by_fork

from ...autograd.calls import Call, within
from ...core.array import allocators
from ...core.device import CPU, Device
from ...core.loans import new_storage
from ...core.site import describe
from ...core.tracing import tracing
from ..naming import names_of_tensors
from ..passes.order import Options, run_passes
from ..passes.plan import plan
from ..tracing.forms import Action, Form
from ..tracing.lowering import Lowering
from ..tracing.nesting import flatten
from ..tracing.pending import Pending
from ..tracing.pieces import Piece
from .interpreter import CheckFailed, interpret
from .interrupts import uninterrupted
from .replay import Replay

if TYPE_CHECKING:
    from ..tracing.tape import Tape

MOST_PLANS = 16  # Each has its own arena. As many pieces again wait to be seen a second time.
MOST_FORMS = MOST_RECIPES = 2**13
MOST_MISSES = 24  # In a row, before a warning that nothing is being replayed.
LARGEST_ARGUMENT = 2**24  # Bytes. A larger one is read where it lies, for as long as it stays the same tensor.


class _Sighting(NamedTuple):
    key: Any
    particulars: list[Any]


class Plans:
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.function, self.options = function, options
        self.name = getattr(function, "__name__", type(function).__name__)
        self.replays: list[Replay] = []  # The one that was used last comes first.
        self.recipes: dict[Any, Any] = {}
        self.warned: dict[Any, Any] = {}
        self.shown: Replay | None = None  # The largest piece of the last call that replayed any.
        self._shown_for = self._misses = 0
        self._forms: dict[Any, Form] = {}
        self._sightings: list[_Sighting] = []
        self._lock = renewed_by_fork()  # Two threads must not use one arena.

    def form(self, blanks: int, temporaries: tuple[tuple[int, Device], ...], actions: tuple[Action, ...]) -> Form:
        """The one object for all forms that are equal."""
        if (form := self._forms.get(key := (blanks, temporaries, actions))) is None:
            if len(self._forms) == MOST_FORMS:
                self._forms, self.recipes = {}, {}
            form = self._forms.setdefault(key, Form(*key))
        return form

    def remember(self, key: Any, recipe: Any) -> None:
        if len(self.recipes) >= MOST_RECIPES:
            self.recipes = {}
        self.recipes[key] = recipe

    def run(self, tape: Tape, may_plan: bool) -> None:
        """Runs all that is on the tape, even if making a plan for it fails or is interrupted."""
        try:
            tracing.is_flushing = True
            with self._lock:
                piece, replay = tape.piece(), None
                try:
                    replay = self._find(piece, tape) if may_plan and piece.entries else None
                finally:
                    uninterrupted(self._carry_out, piece, replay, tape)
        finally:
            tracing.is_flushing = False

    def _carry_out(self, piece: Piece, replay: Replay | None, tape: Tape) -> None:
        try:
            if replay and replay.is_free():
                within(Call(self.name, tape.site), replay, piece)
            else:
                for promise, memory in interpret(piece.entries, piece.outputs, bool(tape.must_be_whole)).items():
                    piece.outputs[promise].fulfil(memory)
            for storage in piece.outputs.values():
                if type(storage) is Pending:  # No kernel has written it yet.
                    storage.fulfil(new_storage(storage.nbytes, storage.device, allocators.get().get(storage.device)))
        except BaseException as raised:
            error = raised.args[0] if isinstance(raised, CheckFailed) else raised
            for storage in piece.outputs.values():
                if type(storage) is Pending:
                    storage.abandon(error)
            if error is raised:
                raise
            raise error from None
        finally:
            tape.clear()

    def _find(self, piece: Piece, tape: Tape) -> Replay | None:
        """A plan is made when a key comes up for the second time. What differed between the two becomes an input."""
        key = piece.key, tape.must_be_whole
        family = (replay for replay in self.replays if replay.key == key)
        replay = next((each for each in family if each.fits(piece.particulars)), None)
        if replay is None:
            earlier = next((each for each in self._sightings if each.key == key), None)
            others = [each for each in self._sightings if each is not earlier]
            if earlier is None:
                self._sightings = [_Sighting(key, piece.particulars), *others[: MOST_PLANS - 1]]
                self._missed(piece, others, tape)
                return None
            replay = self._compile(key, piece, tape, self._varying(key, piece, earlier, tape))
            self._sightings = others
        if replay not in self.replays[:1]:
            self.replays = [replay, *(each for each in self.replays if each is not replay)][:MOST_PLANS]
        is_largest = not self.shown or len(replay.step.kernels) > len(self.shown.step.kernels)
        if tape.loans_from and (is_largest or tape.loans_from != self._shown_for):
            self.shown, self._shown_for = replay, tape.loans_from
        self._misses = 0
        return replay

    def _varying(self, key: Any, piece: Piece, earlier: _Sighting, tape: Tape) -> set[int]:
        now = piece.particulars
        varying = {at for at, (ours, theirs) in enumerate(zip(now, earlier.particulars)) if ours != theirs}
        for replay in self.replays:
            if replay.key == key:  # A number that has changed once will change again. A new model is here to stay.
                varying |= {at for at, raw in enumerate(piece.data) if replay.particulars[at] != raw}
                varying |= replay.varying
        flatten(tape.arguments, arguments := list[Any](), [])
        given = {x._storage for x in arguments if x._storage.nbytes <= LARGEST_ARGUMENT}
        earlier_data = 0
        for entry in piece.entries:
            varying |= {earlier_data + position for position, _ in entry.sources if position is not None}
            earlier_data += len(entry.data)
        return varying | piece.positions(given.__contains__)

    def _compile(self, key: Any, piece: Piece, tape: Tape, varying: set[int]) -> Replay:
        lowered = Lowering(piece, varying, bool(tape.must_be_whole))
        devices = Counter(kernel.device for kernel in lowered.step.kernels)
        home = max(devices, key=devices.__getitem__, default=CPU)
        options = self.options if len(devices) == 1 else self.options._replace(device=None)
        stages = run_passes(lowered.step, options, home)
        replay = Replay(lowered, stages, plan(stages["schedule"], options.reuse), key, piece.particulars, varying)
        replay.names = lowered.named(names_of_tensors(self.function, *tape.arguments))
        return replay

    def _missed(self, piece: Piece, earlier: Sequence[_Sighting], tape: Tape) -> None:
        self._misses += 1
        if self._misses == MOST_MISSES:
            forms = earlier[0].key[0][0] if earlier else ()
            differing = (entry for entry, form in zip(piece.entries, forms) if entry.form is not form and entry.calls)
            where = f", first at {describe(entry.calls[0].site)}" if (entry := next(differing, None)) else ""
            warn = partial(warnings.warn_explicit, registry=self.warned)
            warn(
                f"te.compile has found nothing to replay in {self.name} {MOST_MISSES} times in a row, because its ops "
                f"or their shapes keep changing{where}. Pad the tensors to a few shapes, or do without te.compile.",
                UserWarning, tape.site[0].co_filename, tape.site[0].co_firstlineno,
            )  # fmt: skip
