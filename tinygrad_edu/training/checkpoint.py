"""The file that a run saves to. A run replaces only what it has itself read or written there."""

from __future__ import annotations

import hashlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..serialization import as_bytes, load
from ..serialization.files import check_writable, write_whole


def numbered(path: Path) -> Iterator[Path]:
    """`run.ext`, `run-2.ext`, `run-3.ext`, and so on."""
    yield path
    yield from (path.with_name(f"{path.stem}-{number}{path.suffix}") for number in itertools.count(2))


def save_under_a_new_name(state: Any, like: Path) -> Path:
    while True:
        try:
            path = next(name for name in numbered(like) if not os.path.lexists(name))
            CheckpointFile(path).write(state)
        except FileExistsError:  # Another run has just taken it.
            continue
        return path


class CheckpointFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._real = Path(os.path.realpath(path))  # The program may change its folder, or a link be moved, meanwhile.
        self._known: bytes | None = None  # The hash of what this run last saw in it.

    def is_same(self, other: CheckpointFile) -> bool:
        return self._real == other._real

    def read(self) -> Any:
        with self.path.open("rb") as file:
            state = load(file, map_location="cpu")
            file.seek(0)
            self._known = hashlib.file_digest(file, "sha256").digest()
        return state

    def check(self) -> None:
        """Any trouble should come before the training, not after."""
        if self._known is None and self._real.exists():
            raise FileExistsError(f"{self.path} already exists. Resume from it, delete it, or choose another name.")
        check_writable(self.path)

    def write(self, state: Any) -> None:
        def check_unchanged() -> None:
            if self._real.exists():
                with self._real.open("rb") as file:
                    if hashlib.file_digest(file, "sha256").digest() != self._known:
                        raise FileExistsError(f"Another run or program has written {self.path} meanwhile.")

        pieces, digest = as_bytes(state), hashlib.sha256()
        write_whole(self._real, pieces, check_unchanged)
        for piece in pieces:
            digest.update(piece)
        self._known = digest.digest()

    def save(self, state: Any) -> None:
        """If the file must not be replaced, the state goes beside it, and the error says where."""
        try:
            self.write(state)
        except (FileExistsError, PermissionError) as error:
            beside = save_under_a_new_name(state, self._real)
            raise type(error)(
                f"{error} It is left as it is. This run has stopped, and can resume from {beside}."
            ) from None
