"""Compiles the built-in kernels to the PTX that ships in the package. Run it after changing one of them:

python -m tinygrad_edu_kernels.precompile
"""

from __future__ import annotations

from pathlib import Path

from . import cuda, tasks
from .cuda import ladder, products
from .simulator import compiler

FOLDER = Path(cuda.__file__).with_name("compiled")
GUIDED = ("by_element", "by_grid", "by_loads", "by_patch", "by_fetches", "by_schedule<1>", "by_schedule<2>")


def built_in() -> dict[str, tuple[str, str]]:
    """By file name, the source and the name of every kernel that a chapter shows."""
    launches = [ladder.matmul(rung, (), 1, 1, 1) for rung in ladder.RUNGS] + [cuda.softmax(None, None, 1, 1)]
    launches += [products.shown(rung, (0, 0, 0), size, size, size) for rung in products.SHOWN for size in (7, 8)]
    kernels = [(launch.source, launch.name) for launch in launches]
    kernels += [(cuda.read(f"guided/{name.partition('<')[0]}.cu"), name) for name in GUIDED]
    for task in map(tasks.load, ("vector_add", "gemm", "transpose")):
        kernels += [(source, task.kernel) for source in (task.reference, *task.wrong.values())]
    return {compiler.shipped_name(*kernel): kernel for kernel in kernels}


def main() -> None:
    """A file's name holds a hash of its source, so one that exists is up to date."""
    wanted = built_in()
    for file, kernel in wanted.items():
        if not (FOLDER / file).exists():
            (FOLDER / file).write_text(compiler.compile_now(*kernel), encoding="utf-8")
    for path in FOLDER.glob("*.ptx"):
        if path.name not in wanted:
            path.unlink()


if __name__ == "__main__":
    main()
