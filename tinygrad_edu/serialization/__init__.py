"""`te.save` and `te.load`. A file is safetensors, so loading one never runs code.

safetensors holds a flat table of arrays, and a few strings. One of the strings is a JSON tree that gives the nesting
and everything that is no tensor. Another is a checksum, since safetensors itself would not notice a changed byte.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..core.device import Device
from ..core.exchange import from_numpy
from .container import Arrays, Refused, read_arrays, read_metadata, serialize
from .files import write_whole
from .tree import Unpacker, pack

FORMAT_VERSION = 2
VERSION, TREE, CHECKSUM = "tinygrad_edu.version", "tinygrad_edu.tree", "tinygrad_edu.sha256"

File = str | os.PathLike[str] | BinaryIO


def save(obj: Any, f: File) -> None:
    """Saves tensors, numbers, strings and None, in any nesting of dicts, lists and tuples.

    If saving to a path fails or is interrupted, the file that was there stays as it was.
    """
    pieces = as_bytes(obj)
    if isinstance(f, (str, os.PathLike)):
        write_whole(Path(f), pieces)
    else:
        f.write(b"".join(pieces))


def as_bytes(obj: Any) -> list[bytes | memoryview]:
    """The file, in pieces."""
    try:
        packed, arrays = pack(obj)
        tree = json.dumps(packed, separators=(",", ":"))
        ours = {VERSION: str(FORMAT_VERSION), TREE: tree, CHECKSUM: _checksum(tree, arrays)}
        return serialize(
            arrays, {"format": "pt", **ours}
        )  # Names and layouts are PyTorch's. Some readers must be told.
    except Refused as refusal:
        raise ValueError(f"te.save: the object {refusal}.") from None


def load(f: File, map_location: str | Device | None = None, *, weights_only: bool | None = None) -> Any:
    """Loads what `save` saved, onto `map_location` or else the devices that it came from.

    Any other safetensors file gives a dict of tensors, each in the dtype that the file holds. Nothing is ever
    unpickled, so every load is as safe as PyTorch's `weights_only=True`.
    """
    if not isinstance(map_location, (str, Device, type(None))):
        raise TypeError(f'te.load: map_location takes one device, such as "cpu", not a {type(map_location).__name__}.')
    device = None if map_location is None else Device(map_location)
    with open(f, "rb") if isinstance(f, (str, os.PathLike)) else contextlib.nullcontext(f) as file:
        try:
            return _read(file, device)
        except Refused as refusal:
            reason = str(refusal)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
            reason = "is damaged: its header makes no sense. Use another copy"
        raise ValueError(f"te.load: {getattr(file, 'name', 'the file')} {reason}.")


def _read(file: BinaryIO, device: Device | None) -> Any:
    metadata, sealed = read_metadata(file)
    if (version := int(metadata.get(VERSION, 0))) > FORMAT_VERSION:
        raise Refused(
            f"has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade tinygrad-edu"
        )
    arrays = read_arrays(file)
    if metadata.keys() & {VERSION, TREE, CHECKSUM}:
        tree = json.loads(metadata[TREE])
        root, storages = (tree, []) if version == 1 else (tree["root"], tree["storages"])
        intact = _checksum(metadata[TREE], arrays) == metadata[CHECKSUM]
        if version < 1 or (sealed and not (intact and version > 1)):
            raise Refused("is damaged: its contents do not match its checksum. Use another copy")
        if not intact and version == 1 and len(metadata) == 3:  # It had no seal, and nobody has added an entry.
            raise Refused(
                "does not match its checksum. If another program changed it on purpose, have that add the metadata "
                '{"format": "pt"} to say so. If not, use another copy'
            )
        # Past here, a mismatch is another program's edit. Its views may no longer agree, and are taken one by one.
        unpacker = Unpacker(arrays, storages if intact else [], device)
        if unpacker.survey(root) == arrays.keys():
            return unpacker.unpack(root)
    return {name: from_numpy(arrays[name]).to(device or "cpu") for name in sorted(arrays)}


def _checksum(tree: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(tree.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
