"""The cuda backend with the simulator in place of the GPU, so that its own launches are what is tested."""

import weakref

import numpy as np

from tinygrad_edu.backends.cuda import CudaBackend, graph
from tinygrad_edu.backends.cuda.launching import filled
from tinygrad_edu.backends.numpy import NumpyBackend
from tinygrad_edu.core.array import Array, allocate
from tinygrad_edu.core.device import CPU
from tinygrad_edu.core.dtypes import uint8
from tinygrad_edu.core.storage import Storage
from tinygrad_edu_kernels.cuda import Chip
from tinygrad_edu_kernels.simulator import simulate
from tinygrad_edu_kernels.simulator.arguments import Inside

T4, L4 = Chip(75, 40, 64 * 1024), Chip(89, 58, 99 * 1024)


class SimulatedBackend(CudaBackend):
    new, reserve, carve, overlap = NumpyBackend.new, NumpyBackend.reserve, NumpyBackend.carve, NumpyBackend.overlap
    native, upload, download = NumpyBackend.native, NumpyBackend.upload, NumpyBackend.download
    fence = NumpyBackend.fence

    def __init__(self):
        self.device, self.library, self.chip, self._streams = CPU, np, L4, {}
        self.launched, self.traces, self._storages = [], [], weakref.WeakSet()

    def copy_bytes(self, out, x):
        return False

    def _note_stream(self):
        pass

    def _address(self, x):
        self._storages.add(storage := x._storage)
        storage.address = np.frombuffer(storage.buffer, np.uint8).ctypes.data
        return super()._address(x)

    def _as_pointer(self, field):
        """The simulator checks bounds, so it wants the whole array that an address lies in."""
        around = [
            x for x in self._storages if type(field) is int and type(x) is Storage and 0 <= field - x.address < x.nbytes
        ]
        storage = max(around, key=lambda x: x.address + x.nbytes, default=None)  # In an arena, several are.
        return Inside(np.frombuffer(storage.buffer, np.uint8), field - storage.address) if storage else field

    def _run(self, write, options, *operands):
        [self._address(x) for x in operands if isinstance(x, Array)]
        super()._run(write, options, *operands)

    def _carry_out(self, plan, values):
        scratch = allocate((plan.scratch_bytes or 1,), uint8, CPU)
        for step in plan.steps:
            self._start(filled(step.launch, [*values, self._address(scratch)]))

    def _start(self, launch):
        trace = simulate(*launch.changed(self._as_pointer), seconds=120)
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
