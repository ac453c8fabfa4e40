import math

import pytest

import tinygrad_edu as te
from tinygrad_edu.training.models import GPT, cnn, mlp


def size(model):
    return sum(parameter.numel() for parameter in model.parameters())


def test_the_models_have_the_sizes_worked_out_by_hand():
    assert size(mlp(784, 256, 10)) == 785 * 256 + 257 * 10
    assert size(cnn()) == 10 * 32 + 2 * 32 + (32 * 9 + 1) * 64 + 2 * 64 + (64 * 7 * 7 + 1) * 10
    assert size(GPT(65)) == (65 + 64) * 128 + 4 * (12 * 128**2 + 2 * 128) + 128


def test_a_new_gpt_knows_nothing():
    tokens = te.randint(65, (4, 17))
    loss = te.nn.functional.cross_entropy(GPT(65)(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
    assert loss.item() == pytest.approx(math.log(65), abs=0.15)


def test_a_gpt_cannot_see_the_future():
    first, second = GPT(9, 8, 16, 2, 2)(te.tensor([[1, 2, 3, 4], [1, 2, 7, 4]])).detach()
    assert (first - second).abs().amax(1).gt(1e-6).tolist() == [False, False, True, True]


def test_generating_goes_past_the_context(device):
    model, prompt = GPT(9, 4, 16, 1, 2).to(device), te.tensor([[1, 2], [3, 4]], device=device)
    likeliest = model.generate(prompt, 6, temperature=0)
    assert likeliest.shape == (2, 8) and te.equal(likeliest[:, :2], prompt)
    assert te.equal(likeliest[:, -1], model(likeliest[:, -5:-1])[:, -1].argmax(-1))
    assert te.equal(model.generate(prompt, 6, top_k=1), likeliest)
    assert not te.equal(model.generate(prompt, 6), likeliest)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"from 1 to 4, not \(1, 5\)"):
        GPT(9, 4, 16, 1, 2)(te.zeros(1, 5, dtype=te.int64))
    with pytest.raises(ValueError, match="among 3 heads"):
        GPT(9, heads=3)
    with pytest.raises(ValueError, match="an input and an output size"):
        mlp(3)
