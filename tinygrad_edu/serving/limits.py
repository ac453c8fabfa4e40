"""The sizes past which serving refuses at once. docs/serving.md lists them."""

from __future__ import annotations

from numbers import Integral

MOST_ROWS = 2**16  # Of a batch.
MOST_BYTES = 2**30  # Of a request, and of the requests in one batch.
MOST_QUEUED = 10**7
MOST_SHAPES = 1024  # Among the requests that wait. Each shape has to be compiled.
MOST_STREAMS = 32
LONGEST_WAIT = 24 * 3600


def checked_count(name: str, count: int, most: int) -> int:
    if not isinstance(count, Integral) or not 1 <= count <= most:
        raise ValueError(f"{name} is a whole number from 1 to {most:,}, not {count!r}.")
    return int(count)
