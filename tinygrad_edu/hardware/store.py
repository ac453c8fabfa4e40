"""CONFIG.soft: the user's file of profiles. Each is under its device's signature, so machines can share a home."""

from __future__ import annotations

import errno
import hashlib
import itertools
import os
import shutil
import tempfile
import tomllib
import warnings
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

from tinygrad_edu_kernels.text import decode

from .profile import Profile, checked

VERSION = 1
LARGEST_FILE = 2**20
_HEAD = "# What tinygrad-edu has measured about this machine. `tinygrad-edu tune` writes it. It is safe to delete.\n"

_found: dict[str, Profile | None] = {}


class BadFile(ValueError):
    pass


def path() -> Path:
    import platformdirs

    folder = os.environ.get("TINYGRAD_EDU_CONFIG") or platformdirs.user_config_dir("tinygrad-edu", appauthor=False)
    return Path(folder, "CONFIG.soft")


def parse(data: bytes) -> dict[str, Profile]:
    try:
        if len(data) > LARGEST_FILE:
            raise ValueError("it is far larger than a profile")
        table = tomllib.loads(decode(data, "the file"))
    except (ValueError, RecursionError) as error:
        raise BadFile(f"it is not TOML ({error})") from None
    version, devices = table.get("tinygrad_edu_profile"), table.get("devices")
    if version is not None and type(version) is not int:
        raise BadFile(f"`tinygrad_edu_profile` must be a whole number with no quotes, not {version!r}")
    if version is None or not isinstance(devices, dict):
        raise BadFile("it lacks `tinygrad_edu_profile = 1` or its [devices], so it is cut short or another program's")
    if version != VERSION:
        raise BadFile(f"it has version {version}, and this release reads version {VERSION}")
    profiles = {}
    for signature, entry in devices.items():
        try:
            profiles[signature] = checked(entry)
        except ValueError as error:
            raise BadFile(f"for {signature}, {error}") from None
    return profiles


def read() -> dict[str, Profile]:
    try:
        with path().open("rb") as file:
            return parse(file.read(LARGEST_FILE + 1))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise BadFile(f"it cannot be read ({error.strerror})") from None


def built_in() -> dict[str, Profile]:
    return parse(files(__package__).joinpath("measured.toml").read_bytes())


def find(signature: str) -> Profile | None:
    """The user's profile, or else one that ships with the package. It never measures."""
    if signature not in _found:
        try:
            own = read()
        except BadFile as error:
            warnings.warn(f"{path()} is ignored: {error}. Mend it, or run `tinygrad-edu tune`.", stacklevel=2)
            own = {}
        _found[signature] = own.get(signature) or built_in().get(signature)
    return _found[signature]


def free_old_name() -> Path:
    """CONFIG.old, or CONFIG.old1 and so on if that is taken."""
    names = (path().with_suffix(f".old{number or ''}") for number in itertools.count())
    return next(name for name in names if not os.path.lexists(name))


def _headed(text: str) -> str:
    """The hash tells later whether anybody has edited the file."""
    return f"{_HEAD}# As written: {hashlib.sha256(text.encode()).hexdigest()[:16]}\n{text}"


def keep(signature: str, profile: Profile) -> None:
    """For this process, and then in the file. Raises if that cannot be written, or holds what would be lost."""
    import tomli_w

    _found[signature] = profile
    devices = {name: asdict(each) for name, each in {**read(), signature: profile}.items()}
    text = tomli_w.dumps({"tinygrad_edu_profile": VERSION, "devices": devices}, indent=0)
    text = text.replace("[\n", "[").replace(",\n]", "]").replace(",\n", ", ")  # An array on one line.
    target = path().resolve()
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(errno.EACCES, "it is read-only")  # A rename would replace it all the same.
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=target.parent)  # Only its owner can read it.
    try:
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            file.write(_headed(text))
        if target.exists() and (old := decode(target.read_bytes(), "the file")) != _headed(old.split("\n", 2)[-1]):
            shutil.copy(target, free_old_name())  # Its remarks and its edited numbers would be lost.
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)


def use_tiles(family: str, signature: str) -> None:
    from tinygrad_edu_kernels import tuned

    profile = find(signature)
    tuned.use(family, profile.tile_table if profile else {})
