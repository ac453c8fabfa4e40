"""Reads the machine's own code for a kernel, and finds the loop in which its time goes."""

import math
import re

from llvmlite import ir

from .machine import ROWS, VECTORS
from .microkernel import write_tile
from .vectors import WORD, Vectors

_LABEL = re.compile(r"(\.?LBB\w+):")
# For Arm, Apple's assembler writes `fmul.4s v0, v1, v2` where others write `fmul v0.4s, v1.4s, v2.4s`.
_ARITHMETIC = re.compile(r"v?(fn?madd|fmla|f?mul[ps]?[sd]?[\s.]|f?add[ps][sd]|fadd)")
_REGISTERS = {r"zmm": 16, r"ymm": 8, r"xmm|\.4s|\bq\d": 4}


def lanes(instruction: str) -> int:
    """On how many float32 it works at once."""
    if re.match(r"(?!vbroadcast)\w+s[sd]\s", instruction):  # "Scalar single", in the corner of a vector register.
        return 1
    return next((count for name, count in _REGISTERS.items() if re.search(name, instruction)), 1)


def is_arithmetic(instruction: str) -> bool:
    """On floats. The integer arithmetic in a loop only counts and finds addresses."""
    return bool(_ARITHMETIC.match(instruction)) and bool(re.search(r"[xyz]mm|\b[vs]\d", instruction))


def _products(loop: list[str]) -> int:
    return sum(lanes(line) for line in loop if is_arithmetic(line) and re.search("madd|mla|mul", line))


def inner_loop(assembly: str, length: float = math.inf) -> list[str]:
    """Of the loops that have none inside, the one that does the most arithmetic a turn.

    A compiler makes a long loop and shorter ones for what is left. One that takes over `length` products never starts.
    """
    loops, label, body = [], "", list[str]()
    for line in (" ".join(re.sub(r"(//|#(?![-\d])|;).*", "", line).split()) for line in assembly.splitlines()):
        if found := _LABEL.match(line):
            label, body = found[1], []
        elif line and not line.startswith("."):
            body.append(line)
            if label and line.endswith(label):
                loops.append([f"{label}:", *body])
    loops = [loop for loop in loops if _products(loop) <= length]
    return max(loops, key=lambda loop: sum(lanes(line) for line in loop if is_arithmetic(line)), default=[])


def microkernel_module() -> str:
    """A function that is one whole register tile, in LLVM's language, which names no processor."""
    floats, words = ir.FloatType().as_pointer(), WORD.as_pointer()
    arguments = [WORD, floats, words, words, floats, floats, WORD, ir.IntType(1)]
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), arguments), "microkernel")
    simd, (depth, *args) = Vectors(ir.IRBuilder(function.append_basic_block()), 32), function.args
    write_tile(simd, ROWS, VECTORS, (WORD(ROWS), WORD(VECTORS * simd.lanes), depth), args)
    simd.builder.ret_void()
    return str(function.module)
