"""NumPy, and so whichever BLAS it was built with."""

from __future__ import annotations

import numpy as np
import threadpoolctl

from ..cases import Arrays, Case
from . import Contestant, Run


class Runner(Contestant):
    @property
    def version(self) -> str:  # type: ignore[override]
        """OpenBLAS picks kernels by the CPU, and names its choice."""
        found = (each for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas")
        blas = [f"{each['internal_api']} {each['version']} for {each.get('architecture', 'any')}" for each in found]
        return ", ".join([np.__version__, *blas])

    def gemm(self, case: Case, inputs: Arrays) -> Run:
        a, b = inputs["a"].copy("K"), inputs["b"].copy("K")
        return lambda: [a @ b]
