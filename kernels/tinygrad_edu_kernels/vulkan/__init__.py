"""The primitives in WGSL, the shading language that wgpu translates for Vulkan, Metal and Direct3D."""

from functools import cache
from importlib.resources import files
from string import Template


@cache
def read(name: str) -> str:
    return files(__package__).joinpath(f"{name}.wgsl").read_text(encoding="utf-8")


def source(name: str, arrays: str, **parts: str) -> str:
    """`arrays` declares the buffers, with a `load0`, `load1`, ... for each array and `store` for the first."""
    return "\n".join([read("common"), read("functions"), arrays, Template(read(name)).substitute(parts)])
