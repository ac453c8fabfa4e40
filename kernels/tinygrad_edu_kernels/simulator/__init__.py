"""Runs CUDA kernels on the CPU, and sees every access.

A file imports only those before it in this list, so they can be read in this order:

errors, toolkit, compiler, ptx, flow                  from source text to instructions, and the branches between them
trace, geometry, costs, races, regions, arguments     what a launch is, and what can be found in one
state, memory, copies, wave                           the threads that move together, and their memory
floats, integers, arithmetic, halves,                 what each instruction does to them
together, tensor_cores, printing, instructions
program, scheduler, launch                            running a whole kernel
"""

from .errors import CompileError, NoCompiler, SimulationError, TooLong
from .launch import simulate
from .toolkit import load_nvrtc_for_cupy
from .trace import Costs, Fault, Trace

__all__ = ["CompileError", "Costs", "Fault", "NoCompiler", "SimulationError", "TooLong", "Trace", "simulate"]

load_nvrtc_for_cupy()  # Whatever compiles a kernel, for a GPU too, imports this package first.
