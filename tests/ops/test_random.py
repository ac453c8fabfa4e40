import math

import numpy as np
import pytest
from scipy import stats

import tinygrad_edu as te

N = 20_000
DRAWS = {
    "rand": lambda **options: te.rand(50, **options),
    "randn": lambda **options: te.randn(7, 7, dtype=te.float64, **options),
    "randint": lambda **options: te.randint(-5, 2**40, (50,), **options),
    "randperm": lambda **options: te.randperm(50, **options),
    "bernoulli": lambda device="cpu", **options: te.full((50,), 0.5, device=device).bernoulli(**options),
    "multinomial": lambda device="cpu", **options: te.ones(50, device=device).multinomial(20, **options),
    "normal_": lambda device="cpu", **options: te.zeros(50, device=device).normal_(1, 2, **options),
}
each_draw = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda: te.rand(N), stats.uniform()),
        (lambda: te.rand(N, dtype=te.float64), stats.uniform()),
        (lambda: te.randn(N), stats.norm()),
        (lambda: te.randn(N, dtype=te.complex64).imag, stats.norm(0, math.sqrt(0.5))),
        (lambda: te.normal(te.full((N,), 2.0), 3.0), stats.norm(2, 3)),
        (lambda: te.empty(N).uniform_(-1, 3), stats.uniform(-1, 4)),
        (lambda: te.empty(N).exponential_(4), stats.expon(scale=0.25)),
    ],
)
def test_continuous_draws_follow_their_distribution(draw, law):
    assert stats.kstest(draw().numpy(), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("draw", "shares"),
    [
        (lambda: te.randint(2, 5, (N,)) - 2, [1 / 3] * 3),
        (lambda: te.empty(N).random_(4), [0.25] * 4),
        (lambda: te.full((N,), 0.2).bernoulli(), [0.8, 0.2]),
        (lambda: te.multinomial(te.tensor([1.0, 3.0, 6.0]), N, True), [0.1, 0.3, 0.6]),
        (lambda: te.multinomial(te.tensor([1.0, 3.0, 6.0]).expand(N, 3), 2)[:, 0], [0.1, 0.3, 0.6]),
        (lambda: te.stack([te.randperm(3)[0] for _ in range(600)]), [1 / 3] * 3),
    ],
)
def test_discrete_draws_follow_their_distribution(draw, shares):
    counts = draw().long().bincount().numpy()
    assert stats.chisquare(counts, np.array(shares) * counts.sum()).pvalue > 1e-3


def test_what_has_no_weight_is_never_drawn():
    weights = te.tensor([0.0, 1.0, 0.0, 2.0, 0.0])
    assert weights.multinomial(1000, True).unique().tolist() == [1, 3]
    assert weights.expand(100, 5).multinomial(2).sort().values.unique(dim=0).tolist() == [[1, 3]]


@each_draw
def test_a_seed_repeats_the_numbers_and_a_second_call_does_not(draw):
    runs = [(te.manual_seed(seed), draw(), draw())[1:] for seed in (1, 1, 2)]
    assert all(map(te.equal, runs[0], runs[1]))
    assert not te.equal(*runs[0]) and not te.equal(runs[0][0], runs[2][0])


@each_draw
def test_a_generator_leaves_the_default_stream_alone_and_resumes_from_its_state(draw):
    before, generator = te.get_rng_state(), te.Generator().manual_seed(5)
    draw(generator=generator)
    twin = te.Generator().set_state(generator.get_state())
    assert te.equal(draw(generator=generator), draw(generator=twin))
    assert te.equal(te.get_rng_state(), before)


@each_draw
def test_every_backend_draws_the_same_numbers(draw, device):
    with te.use_backend("numpy"):
        expected = draw(generator=te.Generator())
    got = draw(generator=te.Generator(), device=device).cpu()
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-5)  # Normal draws pass through log and cos.


@pytest.mark.parametrize("shape", [(), (0,), (2, 0)])
def test_empty_and_0d_draws(shape):
    assert te.rand(shape).shape == te.randn(shape).shape == te.randint(3, shape).shape == shape


@pytest.mark.parametrize(
    "draw",
    [
        lambda: te.rand(2, dtype=te.long),
        lambda: te.randint(3, 3, (2,)),
        lambda: te.randint(0, 1000, (2,), dtype=te.uint8),
        lambda: te.tensor([1.5]).bernoulli(),
        lambda: te.normal(0.0, -1.0, (2,)),
        lambda: te.tensor([-1.0, 2.0]).multinomial(1),
        lambda: te.ones(2).multinomial(3),
        lambda: te.ones(2).exponential_(-1),
        lambda: te.set_rng_state(te.zeros(3)),
    ],
)
def test_impossible_draws_are_errors(draw):
    with pytest.raises(RuntimeError):
        draw()
