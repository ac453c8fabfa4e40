"""CUDA kernels, as .cu files. `$name` marks what is filled in for each op and dtype."""

from functools import cache
from importlib.resources import files
from string import Template


@cache
def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def source(kernel: str, **parts: object) -> str:
    """Complete CUDA C for the kernel in the file of that name."""
    return _read("common.cuh") + Template(_read(f"{kernel}.cu")).substitute(parts)
