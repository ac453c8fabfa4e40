"""CUDA C to PTX, NVIDIA's portable assembly language. The compiler, NVRTC, needs no GPU and no driver."""

from __future__ import annotations

import hashlib
import re
import sys
from functools import lru_cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath
from typing import Any

from .errors import CompileError, NoCompiler

FILE_NAME = "kernel.cu"
OPTIONS = ("--gpu-architecture=compute_80", "--std=c++17", "--generate-line-info", "--no-source-include", "-w")

# NVRTC has the functions of these headers built in, but neither the files nor their constants.
_HEADERS = r"cuda|cuda_runtime|device_launch_parameters|c?(math|stdio|stdlib|stdint|stddef|float|limits|assert)"
_INCLUDE = re.compile(rf'^[ \t]*#[ \t]*include[ \t]*[<"]({_HEADERS})(\.h)?[>"]', re.MULTILINE)
_ON_HEADERS = (
    "Give only the kernel, with no host code. It may include C's basic headers, such as math.h and stdint.h, and "
    "cuda_fp16.h and cuda_bf16.h, but not those of C++ or of other libraries."
)
REFUSED = "error cannot "  # What a grader puts between the `#` and the `include` of a file that is not allowed.
_CONSTANTS = {
    "INFINITY": "__int_as_float(0x7f800000)",
    "NAN": "__int_as_float(0x7fc00000)",
    "FLT_MAX": "3.402823466e+38f",
    "FLT_MIN": "1.175494351e-38f",
    "FLT_EPSILON": "1.192092896e-7f",
    "DBL_MAX": "1.7976931348623157e+308",
    "INT_MAX": "2147483647",
    "INT_MIN": "(-2147483647 - 1)",
    "UINT_MAX": "4294967295u",
    "M_PI": "3.14159265358979323846",
}
_WIDTHS = {8: "char", 16: "short", 32: "int", 64: "long long"}
_INTEGERS = "".join(f"typedef signed {c} int{n}_t; typedef unsigned {c} uint{n}_t; " for n, c in _WIDTHS.items())


def standalone(source: str) -> str:
    """The source with what it expects from C's headers, and with its own line numbers."""
    constants = "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in _CONSTANTS.items())
    return f"{constants}#line 1\n" + _INCLUDE.sub(lambda match: _INTEGERS * ("stdint" in match[1]), source)


def kernel_names(source: str) -> list[str]:
    code = re.sub(r"//.*|/\*[\s\S]*?\*/|__launch_bounds__\s*\((?:[^()]|\([^()]*\))*\)", "", source)
    return re.findall(r"__global__[^(;{]*?(\w+)\s*\(", code)


def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # Only this loads the library.
    except (ImportError, RuntimeError, OSError) as error:
        remedy = (
            "NVIDIA does not build it for macOS. The built-in kernels and the exercises in Python run without it."
            if sys.platform == "darwin"
            else 'Run: pip install "cuda-bindings>=13,<14" "nvidia-cuda-nvrtc>=13,<14"'
        )
        raise NoCompiler(f"Compiling CUDA C needs NVRTC, which is not installed. {remedy}") from error
    return nvrtc


def version() -> tuple[int, int]:
    return _nvrtc().nvrtcVersion()[1:]


def _header_folders() -> list[Path]:
    """cuda_fp16.h comes in NVIDIA's wheel of the runtime."""
    nvidia = find_spec("nvidia")
    folders = (nvidia and nvidia.submodule_search_locations) or ()
    wheel = "cu13" if version() >= (13, 0) else "cuda_runtime"
    return [Path(folder, wheel, "include") for folder in folders]


def _header_options() -> list[str]:
    return [f"--include-path={folder}" for folder in _header_folders()]


def has_header(name: str) -> bool:
    """Whether it is one of C's basic headers, or one of NVIDIA's."""
    is_basic = re.fullmatch(rf"({_HEADERS})(\.h)?", name)
    return bool(is_basic) or any(name == path.name for folder in _header_folders() for path in folder.glob("*.h"))


def _in_own_words(log: str) -> str:
    """With plain line numbers. Of an error inside a header, it leaves out the folder and the header's own text."""

    def entry(match: re.Match[str]) -> str:
        if match["file"] == FILE_NAME:
            return re.sub(rf"{FILE_NAME}\((\d+)\)", r"line \1", match[0])
        return f"in {PureWindowsPath(match['file']).name}: {match['what']}"

    return re.sub(r"(?m)^(?P<file>\S.*?)\(\d+\): (?P<what>.*)(?:\n .*)*", entry, log).strip()


def _text(program: Any, measure: Any, fetch: Any) -> str:
    buffer = bytearray(measure(program)[1])
    fetch(program, buffer)
    return buffer.rstrip(b"\0").decode(errors="replace")


def compile_now(source: str, name: str | None) -> str:
    """PTX whose first line names the kernel as the compiler spells it. `name` may be a template's, as `sum<4>`."""
    nvrtc = _nvrtc()
    _, program = nvrtc.nvrtcCreateProgram(standalone(source).encode(errors="replace"), FILE_NAME.encode(), 0, [], [])
    try:
        if name:
            nvrtc.nvrtcAddNameExpression(program, name.encode())
        options = [option.encode() for option in (*OPTIONS, *_header_options())]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = _text(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            if name and set(re.findall(r"(?m)^(\S.*?)\(\d+\): .*error", log)) == {"__nv_name_map"}:
                found = ", ".join(kernel_names(source)) or "no __global__ function"
                raise CompileError(
                    f"There is no kernel `{name}`. The source has: {found}. Name a template with its arguments, as "
                    "in `sum<4>`."
                )
            log = _in_own_words(log).replace(f"#error directive: {REFUSED.split()[1]} ", "cannot ").replace(REFUSED, "")
            advice = f"\n{_ON_HEADERS}" if re.search("open source file|cannot (include|embed|import)", log) else ""
            raise CompileError(f"The source does not compile.\n{log[:3000]}{advice}")
        entry = nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode() if name else ""
        ptx = _text(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        return f"// {entry}\n" + re.sub(r'(\.file\s+\d+\s+").*[/\\]', r"\1", ptx)  # Files by name, with no folder.
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def to_machine_code(source: str, architecture: str) -> bytes:
    """For a real GPU, such as "sm_75". It needs none to be there."""
    nvrtc = _nvrtc()
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), FILE_NAME.encode(), 0, [], [])
    try:
        options = [f"--gpu-architecture={architecture}", "--std=c++17", "-w", *_header_options()]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = _text(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise CompileError("NVRTC {}.{} cannot compile a kernel for {}.\n{}".format(*version(), architecture, log))
        code = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, code)
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def shipped_name(source: str, name: str) -> str:
    """The name holds a hash of the source, so stale PTX is never found."""
    digest = hashlib.sha256(repr((standalone(source), OPTIONS)).encode()).hexdigest()[:12]
    return re.sub(r"\W", "_", name) + f"-{digest}.ptx"


@lru_cache(maxsize=256)
def to_ptx(source: str, name: str) -> str:
    """The built-in kernels come compiled, so they run where there is no NVRTC, and look the same everywhere."""
    shipped = files("tinygrad_edu_kernels.cuda") / "compiled" / shipped_name(source, name)
    return shipped.read_text(encoding="utf-8") if shipped.is_file() else compile_now(source, name)
