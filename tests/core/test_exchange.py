import gc

import numpy as np
import pytest

import tinygrad_edu as te

DTYPES = ["float32", "float64", "int64", "int32", "uint8", "bool"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("take", [te.from_numpy, te.from_dlpack, te.as_tensor])
@pytest.mark.parametrize("give", [np.asarray, np.from_dlpack, te.Tensor.numpy])
def test_numpy_shares_memory_both_ways(dtype, take, give):
    array = np.zeros((4, 6), dtype)
    (x := take(array.T[1:, ::2]))[0, 1] = 1
    assert np.argwhere(array).tolist() == [[2, 1]]
    assert give(x).__array_interface__["data"][0] == array.T[1:].ctypes.data and np.array_equal(give(x), x)
    assert give(x).flags.writeable == (give is not np.from_dlpack or np.from_dlpack(array).flags.writeable)


class Foreign:
    """Speaks only DLPack, and with `old` only the version that cannot say whether it is read-only."""

    def __init__(self, array, old=False):
        self.array, self.old, self.__dlpack_device__ = array, old, array.__dlpack_device__

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**({} if self.old else options))


@pytest.mark.parametrize("take", [te.from_dlpack, te.as_tensor])
@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_a_tensor_from_dlpack_can_be_written_and_outlives_its_array(take, shape):
    x = take(Foreign(np.ones(shape)))
    gc.collect()
    assert x.add_(1).tolist() == np.full(shape, 2.0).tolist()


@pytest.mark.parametrize("old", [False, True])
def test_what_dlpack_does_not_say_is_writable_is_not_written(old):
    array = np.ones(2)
    array.flags.writeable = old
    with pytest.raises(RuntimeError, match="read-only"):
        te.from_dlpack(Foreign(array, old)).add_(1)


def test_pytorch_shares_memory_both_ways(device, torch):
    theirs = torch.zeros(4, 6, device=device)
    ours = te.from_dlpack(theirs.T[1:])
    ours[0, 2] = 5
    torch.from_dlpack(ours)[1, 0] = 7
    assert (theirs[2, 1].item(), theirs[0, 2].item(), ours.sum().item()) == (5, 7, 12)


@pytest.mark.gpu
def test_cupy_and_pytorch_share_memory_through_the_array_interface(torch):
    import cupy

    array = cupy.zeros((4, 6), "float32")
    ours = te.as_tensor(array.T[1:])
    cupy.asarray(ours)[0, 2] = 5
    cupy.from_dlpack(ours)[0, 3] = 1
    torch.as_tensor(ours, device="cuda")[1, 0] = 7
    assert (array[2, 1].item(), array[0, 2].item(), te.from_dlpack(array).sum().item()) == (5, 7, 13)


def test_shared_memory_outlives_its_first_owner():
    ours, array = te.from_numpy(np.full(10**6, 3.0)), np.asarray(te.full((10**6,), 4.0))
    gc.collect()
    np.zeros(10**6)
    assert (ours.sum().item(), array.sum()) == (3e6, 4e6)


def test_a_reversed_array_is_refused_or_copied():
    reverse = np.arange(3)[::-1]
    with pytest.raises(ValueError, match=r"\.copy\(\)"):
        te.from_numpy(reverse)
    assert te.as_tensor(reverse).tolist() == [2, 1, 0]


def test_a_tensor_that_needs_a_gradient_is_not_handed_out():
    with pytest.raises(RuntimeError, match="detach"):
        np.asarray(te.ones(2, requires_grad=True))
