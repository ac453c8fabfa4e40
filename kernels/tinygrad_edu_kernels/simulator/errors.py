"""Why a simulation could not start, or could not go on. A kernel's own faults are reported in its trace instead."""


class SimulationError(RuntimeError):
    """The kernel does something that the simulator cannot follow."""


class CompileError(SimulationError):
    """The compiler rejected the source."""


class NoCompiler(SimulationError):
    """NVRTC is not installed, and no PTX was shipped for this source."""


class TooLong(SimulationError):
    """An endless loop, or a launch that is too big."""
