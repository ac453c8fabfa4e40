"""`te.save` and `te.load`. A file is safetensors, so loading one never runs code.

safetensors holds a flat table of arrays, and a few strings. One of the strings is a JSON tree that gives the nesting
and everything that is no tensor. Another is a checksum, since safetensors itself would not notice a changed byte.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from . import cuda
from ._tensor import Tensor
from .core import dtypes
from .core.device import Device
from .core.exchange import from_numpy
from .nn import Parameter

FORMAT_VERSION = 1
VERSION, TREE, CHECKSUM = "tinygrad_edu.version", "tinygrad_edu.tree", "tinygrad_edu.sha256"
LARGEST_HEADER = 100_000_000  # safetensors' own limit, in bytes.

File = str | os.PathLike[str] | BinaryIO
Arrays = dict[str, NDArray[Any]]

_DTYPES = {
    "BOOL": "?", "U8": "u1", "I8": "i1", "U16": "<u2", "I16": "<i2", "U32": "<u4", "I32": "<i4", "I64": "<i8",
    "F16": "<f2", "BF16": "<u2", "F32": "<f4", "F64": "<f8", "C64": "<c8", "F8_E4M3": "u1", "F8_E5M2": "u1",
}  # fmt: skip
_NARROW = {"BF16": dtypes.bfloat16, "F8_E4M3": dtypes.float8_e4m3fn, "F8_E5M2": dtypes.float8_e5m2}
_PICKLED = (
    "and unpickling can run any code. If you trust it, load it in PyTorch and write its tensors with "
    "safetensors.torch.save_file"
)
_OTHER_FORMATS = {
    b"PK\x03\x04": f"is a zip archive. If torch.save wrote it, it holds a pickle, {_PICKLED}",
    **{bytes([0x80, protocol]): f"is a pickle, {_PICKLED}" for protocol in range(2, 6)},
    b"\x93NUMPY": "is a NumPy file. Use te.from_numpy(numpy.load(...))",
    b"\x1f\x8b": "is compressed with gzip. Unpack it first",
    b"version https://git-lfs": "is only a Git LFS pointer to the real file. Run `git lfs pull`",
}


def save(obj: Any, f: File) -> None:
    """Saves tensors, numbers, strings and None, in any nesting of dicts, lists and tuples.

    If saving to a path fails or is interrupted, the file that was there stays as it was.
    """
    import safetensors.numpy

    packer = _Packer()
    try:
        tree = json.dumps(packer.pack(obj, ()), separators=(",", ":"))
    except RecursionError:
        raise ValueError("te.save: a list or dict contains itself, or is nested hundreds deep.") from None
    metadata = {VERSION: str(FORMAT_VERSION), TREE: tree, CHECKSUM: _checksum(tree, packer.arrays)}
    content = safetensors.numpy.save(packer.arrays, metadata)
    if isinstance(f, (str, os.PathLike)):
        _write_atomically(Path(f), content)
    else:
        f.write(content)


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
            metadata = _read_metadata(file)
            arrays = _read_arrays(file)
            if not metadata.keys() & {VERSION, TREE, CHECKSUM}:
                return {name: from_numpy(arrays[name]).to(device or "cpu") for name in sorted(arrays)}
            if _checksum(metadata[TREE], arrays) != metadata[CHECKSUM] or metadata[VERSION] != str(FORMAT_VERSION):
                raise _Refused("is damaged: its contents do not match its checksum. Use another copy")
            return _Unpacker(arrays, device).unpack(json.loads(metadata[TREE]))
        except _Refused as refusal:
            reason = str(refusal)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
            reason = "is damaged: its header makes no sense. Use another copy"
        raise ValueError(f"te.load: {getattr(file, 'name', 'the file')} {reason}.")


class _Refused(Exception):
    """Says what is wrong with a file, in words that follow its name."""


class _Packer:
    """Splits an object into a JSON tree and the arrays that the tree names."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self._names: dict[Any, str] = {}  # By memory, so that tied tensors are stored once.

    def pack(self, value: Any, path: tuple[Any, ...]) -> Any:
        if isinstance(value, (np.bool_, np.number)):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}  # JSON has no word for these.
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if isinstance(value, complex):
            return {"complex": str(value)}
        if isinstance(value, (list, tuple)):
            items = [self.pack(item, (*path, index)) for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping):  # As pairs, because JSON would turn every key into a string.
            return {"dict": [[self.pack(key, path), self.pack(item, (*path, key))] for key, item in value.items()]}
        if isinstance(value, Tensor):
            flags = {"requires_grad": value.requires_grad, "parameter": isinstance(value, Parameter)}
            flags["is_complex"] = value.is_complex()
            chosen = {flag: True for flag, on in flags.items() if on}
            return {"tensor": self._store(value, path), "device": value.device.type, **chosen}
        remedy = (
            "Save its .state_dict(), and later give that to .load_state_dict(...) of a new one."
            if hasattr(value, "state_dict")
            else "Convert it to tensors, numbers, strings, dicts, lists or tuples."
        )
        where = "obj" + "".join(f"[{key!r}]" for key in path)
        raise TypeError(f"te.save: {where} is a {type(value).__name__}, which only a pickle could hold. {remedy}")

    def _store(self, tensor: Tensor, path: tuple[Any, ...]) -> str:
        memory = (tensor._storage, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype)
        if memory not in self._names:
            name = ".".join(map(str, path)).encode(errors="replace").decode() or "tensor"
            while name in self.arrays or name == "__metadata__":
                name += "'"
            array = tensor.numpy(force=True)
            if tensor.is_complex():
                array = np.stack([array.real, array.imag], -1)
            # safetensors copies memory as it lies, which would scramble a view that is not row-major.
            self.arrays[name], self._names[memory] = np.asarray(array, order="C"), name
        return self._names[memory]


class _Unpacker:
    def __init__(self, arrays: Arrays, device: Device | None) -> None:
        self._arrays, self._device = arrays, device
        self._memory: dict[str, Tensor] = {}
        self._tensors: dict[tuple[str, bool, bool], Tensor] = {}

    def unpack(self, node: Any) -> Any:
        match node:
            case list():
                return [self.unpack(item) for item in node]
            case {"tuple": items}:
                return tuple(self.unpack(item) for item in items)
            case {"dict": pairs}:
                return {self.unpack(key): self.unpack(item) for key, item in pairs}
            case {"float": text}:
                return float(text)
            case {"complex": text}:
                return complex(text)
            case dict():
                return self._tensor(**node)
        return node

    def _tensor(
        self, tensor: str, device: str, requires_grad: bool = False, parameter: bool = False, is_complex: bool = False
    ) -> Tensor:
        if tensor not in self._memory:
            if self._device is None and device == "cuda" and not cuda.is_available():
                raise _Refused('was saved from a GPU, and there is none here. Pass map_location="cpu"')
            array = self._arrays[tensor]
            if is_complex:
                array = array.view(f"<c{2 * array.itemsize}")[..., 0]
            self._memory[tensor] = from_numpy(array).to(self._device or device)
        view = self._memory[tensor].detach()
        made = Parameter(view, requires_grad) if parameter else view.requires_grad_(requires_grad)
        return self._tensors.setdefault((tensor, requires_grad, parameter), made)


def _checksum(tree: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(tree.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _write_atomically(path: Path, content: bytes) -> None:
    """Writes beside the file and then renames, which either happens whole or not at all."""
    path = path.resolve()  # A symbolic link stays one.
    if not path.parent.is_dir():
        raise FileNotFoundError(f"te.save: the folder {path.parent} does not exist. Create it first.")
    if path.exists() and not path.is_file():
        raise OSError(f"te.save: {path} is a folder or a device. Give the name of a file.")
    temporary = path.with_name(f".{path.name[:40]}.{os.urandom(4).hex()}.part")
    try:
        with open(temporary, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # Or a power cut could keep the new name and lose the new bytes.
        if path.exists():
            shutil.copymode(path, temporary)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _read_metadata(file: BinaryIO) -> dict[str, str]:
    """Checks every size that the header claims against the file's real size, before any data is read."""
    start = file.tell()
    size = file.seek(0, os.SEEK_END) - start
    file.seek(start)
    opening = file.read(32)
    header_size = int.from_bytes(opening[:8], "little")  # The file is 8 bytes of length, that much JSON, and the data.
    if opening[8:9] != b"{" or header_size > LARGEST_HEADER:
        known = (reason for magic, reason in _OTHER_FORMATS.items() if opening.startswith(magic))
        raise _Refused(next(known, "is not a safetensors file, which is what te.save writes") if size else "is empty")
    needed, header = 8 + header_size, {}
    if needed <= size:
        file.seek(start + 8)
        header = json.loads(file.read(header_size))
    metadata = header.pop("__metadata__", None) or {}
    if int(metadata.get(VERSION, 0)) > FORMAT_VERSION:
        raise _Refused(
            f"has format version {metadata[VERSION]}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade tinygrad-edu"
        )
    needed += max((entry["data_offsets"][1] for entry in header.values()), default=0)
    if needed > size:
        raise _Refused(f"is truncated: it has {size:,} bytes and needs at least {needed:,}. Copy or download it again")
    if needed < size:
        raise _Refused(f"is damaged: it has {size - needed:,} bytes after its last tensor. Use another copy")
    file.seek(start)
    return metadata


def _read_arrays(file: BinaryIO) -> Arrays:
    import safetensors

    try:
        entries = safetensors.deserialize(file.read())
    except safetensors.SafetensorError as error:
        raise _Refused(f"is damaged ({error}). Use another copy") from None
    arrays = {}
    for name, entry in entries:
        kind = entry["dtype"]
        if kind not in _DTYPES:
            raise _Refused(f"holds {name} as {kind}, for which there is no dtype here. Use a float32 or float16 copy")
        array = np.frombuffer(entry["data"], _DTYPES[kind])
        if kind in _NARROW:
            array = array.view(_NARROW[kind].numpy)
        elif kind in ("U16", "U32"):
            array = array.astype(np.int64)
        arrays[name] = np.require(array, requirements=["WRITEABLE", "ALIGNED"]).reshape(entry["shape"])
    return arrays
