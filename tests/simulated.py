"""The cuda backend with the simulator in place of the GPU, so that its own launches are what is tested."""

import numpy as np

from tinygrad_edu.backends.cuda import CudaBackend, graph
from tinygrad_edu.backends.numpy import NumpyBackend
from tinygrad_edu.core.array import Array
from tinygrad_edu.core.device import CPU
from tinygrad_edu_kernels.cuda import Chip
from tinygrad_edu_kernels.simulator import simulate
from tinygrad_edu_kernels.simulator.arguments import Inside

T4, L4 = Chip(75, 40, 64 * 1024), Chip(89, 58, 99 * 1024)


def _as_array(x):
    if type(x) is tuple:
        return tuple(map(_as_array, x))
    if isinstance(x, Array):
        return Inside(np.frombuffer(x._storage.buffer, np.uint8), x._layout.offset * x.dtype.itemsize)
    return x


class SimulatedBackend(CudaBackend):
    new, reserve, carve = NumpyBackend.new, NumpyBackend.reserve, NumpyBackend.carve
    native, upload, download = NumpyBackend.native, NumpyBackend.upload, NumpyBackend.download

    def __init__(self):
        self.device, self.library, self.chip, self._streams = CPU, np, L4, {}
        self.launched, self.traces = [], []

    def copy_bytes(self, out, x):
        return False

    def _note_stream(self):
        pass

    def _address(self, x):
        return _as_array(x).array.ctypes.data + _as_array(x).offset

    def _start(self, launch):
        trace = simulate(*launch._replace(args=_as_array(launch.args)), seconds=120)
        assert trace.faults == []
        self.launched.append(launch.name)
        self.traces.append(trace)

    def _repeater(self, nodes):
        """Always the last node that is free to run, so that an edge which is missing changes the result."""
        waits, order = dict(enumerate(graph.waits(nodes))), []
        while waits:
            order.append(max(at for at, before in waits.items() if waits.keys().isdisjoint(before)))
            del waits[order[-1]]
        return lambda: [self._start(nodes[at].launch) for at in order]
