"""The `%%cuda` cell magic."""

from __future__ import annotations

from typing import Any

from .exercise import Verdict

#: By each kernel's name, the last `%%cuda` cell that defined it.
sources: dict[str, str] = {}


def cuda(line: str, cell: str) -> Any:
    """`%%cuda` compiles the cell as CUDA C, and `%%cuda TASK` also grades it. Line numbers count from the next line.

    The source is kept in `tinygrad_edu.course.cuda.sources`, under the name of each kernel in it.
    """
    from tinygrad_edu_kernels import tasks
    from tinygrad_edu_kernels.simulator import CompileError, NoCompiler, compiler

    names = compiler.kernel_names(cell)
    sources.update(dict.fromkeys(names, cell))
    try:
        if line.strip():
            return tasks.grade(line.strip(), cell)
        compiler.compile_now(cell, None)
    except (CompileError, NoCompiler) as error:  # As with every exercise, the notebook runs on.
        return Verdict(False, str(error))
    return Verdict(True, f"Compiled: {', '.join(names) or 'no kernel'}.")


def register(shell: Any) -> None:
    shell.register_magic_function(cuda, "cell")
