"""The way that a GPU takes through 16-bit convolutions, on NumPy and on a GPU, against PyTorch in float64."""

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.core import dispatch
from tinygrad_edu.nn import functional as F

RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def where(request, monkeypatch):
    monkeypatch.setattr(dispatch.load("numpy"), "likes_channels_last", True)
    return request.param


CONVOLUTIONS = [  # The function, the shapes of the input and of the weight, and the options.
    ("conv2d", (2, 3, 7, 6), (5, 3, 3, 2), {}),
    ("conv2d", (2, 64, 8, 8), (32, 64, 3, 3), {"padding": 1}),
    ("conv2d", (3, 40, 8, 6), (72, 40, 3, 3), {"stride": 2, "padding": 1}),
    ("conv2d", (2, 32, 9, 8), (40, 32, 1, 1), {"stride": 2}),
    ("conv2d", (1, 32, 1, 1), (33, 32, 1, 1), {}),
    ("conv2d", (2, 32, 5, 4), (32, 32, 1, 2), {"stride": (3, 4), "padding": (2, 1)}),
    ("conv2d", (2, 32, 11, 13), (32, 32, 4, 3), {"stride": (2, 3), "padding": (1, 3), "dilation": (1, 2)}),
    ("conv2d", (2, 32, 7, 9), (32, 32, 2, 3), {"padding": (3, 0), "dilation": (2, 3)}),
    ("conv2d", (1, 3, 15, 15), (8, 3, 7, 7), {"stride": 2, "padding": 3}),
    ("conv1d", (2, 8, 19), (4, 8, 5), {"stride": 3, "padding": 1}),
    ("conv3d", (1, 2, 5, 4, 6), (3, 2, 2, 3, 2), {"stride": (1, 2, 2), "padding": 1}),
    ("conv_transpose2d", (2, 64, 4, 5), (64, 32, 2, 2), {"stride": 2}),
    (
        "conv_transpose2d",
        (2, 32, 4, 5),
        (32, 32, 4, 3),
        {"stride": (2, 3), "padding": (1, 2), "output_padding": (0, 2)},
    ),
    ("conv_transpose2d", (1, 8, 5, 5), (8, 3, 2, 1), {"padding": (2, 1), "dilation": 2, "output_padding": 1}),
]


@pytest.mark.parametrize(("name", "of_x", "of_w", "options"), CONVOLUTIONS, ids=str)
def test_results_and_gradients_are_exact(where, torch, name, of_x, of_w, options):
    """In small whole numbers, so that any difference is a mistake and not rounding."""
    values, results = [RANDOM.integers(-1, 2, shape).astype(np.float32) for shape in (of_x, of_w)], []
    for library, device, dtype in ((te, where, te.float16), (torch, "cpu", torch.float64)):
        x, w = (library.tensor(each, dtype=dtype, device=device, requires_grad=True) for each in values)
        y = getattr(library.nn.functional, name)(x, w, **options)
        assert y.is_contiguous()
        results.append([each.tolist() for each in (y, *library.autograd.grad(y, (x, w), y.detach().sign()))])
    assert results[0] == results[1]


def test_channels_stay_last_if_they_came_so(where):
    x, w = te.randn(2, 5, 6, 32, device=where).half().permute(0, 3, 1, 2), te.randn(8, 32, 3, 3, device=where).half()
    y = F.conv2d(x, w)
    assert y.permute(0, 2, 3, 1).is_contiguous() and te.equal(y, F.conv2d(x.contiguous(), w))


def test_there_is_a_second_derivative(where, torch):
    values, results = [RANDOM.integers(-1, 2, shape).astype(np.float32) for shape in ((1, 2, 4, 4), (3, 2, 2, 2))], []
    for library, device, dtype in ((te, where, te.float16), (torch, "cpu", torch.float64)):
        x, w = (library.tensor(each, dtype=dtype, device=device, requires_grad=True) for each in values)
        (dx,) = library.autograd.grad(library.nn.functional.conv2d(x, w, stride=2).square().sum(), x, create_graph=True)
        results.append(library.autograd.grad(dx.sum(), w)[0].tolist())
    assert results[0] == results[1]
