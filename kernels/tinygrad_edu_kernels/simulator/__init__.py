"""Runs CUDA kernels on the CPU, and sees every access.

compiler -> ptx -> flow -> instructions -> program      source text to functions that NumPy can run
launch -> wave -> memory -> races, costs -> trace       running them, and what is found on the way
"""

from .errors import CompileError, NoCompiler, SimulationError, TooLong
from .launch import simulate
from .toolkit import load_nvrtc_for_cupy
from .trace import Costs, Fault, Trace

__all__ = ["CompileError", "Costs", "Fault", "NoCompiler", "SimulationError", "TooLong", "Trace", "simulate"]

load_nvrtc_for_cupy()  # Whatever compiles a kernel, for a GPU too, imports this package first.
