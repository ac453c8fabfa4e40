"""The instructions behind 16-bit floats, tensor cores and asynchronous copies, as a learner might use them."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tinygrad_edu_kernels.cuda import products
from tinygrad_edu_kernels.simulator import SimulationError, simulate


@pytest.mark.parametrize(
    ("header", "pair", "dtype"), [("fp16", "__half2", np.float16), ("bf16", "__nv_bfloat162", bfloat16)]
)
def test_arithmetic_on_pairs(run, normal, header, pair, dtype):
    source = f"""#include <cuda_{header}.h>
    __global__ void k(const {pair}* a, const {pair}* b, {pair}* out) {{
        int i = threadIdx.x;
        out[i] = __hfma2(a[i], b[i], a[i]), out[i + 32] = __hadd2(a[i], b[i]);
        out[i + 64] = __hmax2(a[i], __hneg2(b[i]));
    }}"""
    (a, b), out = normal(2, 64).astype(dtype), np.zeros((3, 64), dtype)
    run(source, "k", 1, 32, [each.view(np.uint16) for each in (a, b, out)])
    a, b = a.astype(float), b.astype(float)
    np.testing.assert_array_equal(out, np.array([a * b + a, a + b, np.maximum(a, -b)]).astype(dtype))


def broken(rung, right, wrong):
    a, b, c = np.ones((64, 320), np.float16), np.ones((320, 64), np.float16), np.zeros((64, 64), np.float32)
    launch = products.shown(rung, (a, b, c), 64, 64, 320)
    assert right in launch.source
    return simulate(*launch._replace(source=launch.source.replace(right, wrong))), c


def test_a_copy_that_nobody_waited_for_has_not_arrived():
    _, c = broken("async_copies", "wait_for_all_but<STAGES - 2>", "wait_for_all_but<STAGES - 1>")
    assert np.isnan(c).all()


def test_reading_fragments_with_no_barrier_is_a_race():
    trace, _ = broken("tensor_cores", "__syncthreads();  // Both", "// Both")
    assert {fault.kind for fault in trace.faults} == {"race"}


def test_half_a_warp_cannot_use_the_tensor_core():
    with pytest.raises(SimulationError, match="only some threads of a warp come to `mma`"):
        broken("tensor_cores", "warp.add_product(fragments);", "if (threadIdx.x % 2) warp.add_product(fragments);")
