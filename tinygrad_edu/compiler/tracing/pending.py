"""The memory of a tensor whose kernel has not run yet. Most such tensors are dropped before it does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import ref

from ...core.device import Device
from ...core.loans import take_over
from ...core.storage import Expired, Storage, tick

if TYPE_CHECKING:
    from .tape import Tape


class Promise(ref["Pending"]):
    """How the tape knows a pending storage. It is weak, so it tells in the end whether the program still has that."""

    __slots__ = ("size",)
    size: tuple[int, Device]
    __hash__, __eq__ = object.__hash__, object.__eq__


class Pending(Storage):
    """It has a size and no bytes. Whoever asks for those makes the tape run, which turns this into a plain storage."""

    may_expire = True

    def __init__(self, tape: Tape, nbytes: int, device: Device) -> None:
        self.nbytes, self.device, self.made_at, self.tape = nbytes, device, tick(), tape
        self.promise = promise = Promise(self)
        promise.size = nbytes, device
        tape.promises.append(promise)

    def _after_running(self, name: str) -> Any:
        self.tape.cut("hands a tensor's memory to other code")
        return getattr(self, name)

    buffer = property(lambda self: self._after_running("buffer"))
    address = property(lambda self: self._after_running("address"))
    loan = property(lambda self: self._after_running("loan"))

    def fulfil(self, memory: Storage) -> None:
        self.__class__ = Storage  # type: ignore[assignment]
        take_over(self, memory)
        self.promise = None
        del self.tape

    def abandon(self, error: BaseException) -> None:
        self.__class__, self.promise = Expired, None  # type: ignore[assignment]
        vars(self)["reason"] = (
            f"This tensor was never computed, because its compiled step ended with {type(error).__name__} while the "
            "kernels were running. Run the step again."
        )
        del self.tape
