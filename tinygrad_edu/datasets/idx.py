"""MNIST's file format: two zero bytes, a type, the number of dimensions, their sizes, and then the elements."""

from __future__ import annotations

import gzip
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MEGABYTES = 250  # Unpacked. As float32, the pictures take four times as much.
DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: Path) -> NDArray[Any]:
    with path.open("rb") as file:
        packed = file.peek(2).startswith(b"\x1f\x8b")  # The name is no guide: browsers unpack a file and leave `.gz`.
        try:
            content = (gzip.GzipFile(fileobj=file) if packed else file).read(MEGABYTES * 10**6 + 1)
        except (EOFError, OSError, zlib.error) as error:
            raise ValueError(f"{path} is truncated or damaged ({error}). Download it again.") from None
    if len(content) > MEGABYTES * 10**6:
        raise ValueError(f"{path} holds more than the limit of {MEGABYTES} MB. Use a part of the pictures.")
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in DTYPES:
        raise ValueError(f"{path} is not an IDX file: it starts with {content[:16]!r}. Download it again.")
    dtype, start = np.dtype(DTYPES[content[2]]), 4 + 4 * content[3]
    shape = tuple(int.from_bytes(content[at : at + 4]) for at in range(4, start, 4))
    needed = start + math.prod(shape) * dtype.itemsize
    if len(content) != needed:
        raise ValueError(
            f"{path} is truncated or damaged: shape {shape} takes {needed:,} bytes, and it has {len(content):,}. "
            "Download it again."
        )
    return np.frombuffer(content, dtype, offset=start).reshape(shape)
