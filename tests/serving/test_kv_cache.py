import pytest

import tinygrad_edu as te
from tinygrad_edu.serving import KVCache
from tinygrad_edu.training.models import GPT


@pytest.mark.parametrize("wrap", [lambda model: model, te.compile])
def test_the_cache_gives_the_logits_of_the_whole_text(replay_on_numpy, wrap):
    model, tokens = GPT(11, 6, 16, 2, 2, bias=True).eval(), te.randint(11, (3, 6))
    cached = wrap(KVCache(model, 3))
    for _ in range(2):
        assert te.allclose(te.stack([cached(column) for column in tokens.T], 1), model(tokens), atol=1e-5)
        with pytest.raises(IndexError, match="holds its 6 tokens"):
            cached(tokens[:, 0])
        cached.reset()


def test_a_nan_in_one_text_does_not_reach_the_next():
    model, tokens = GPT(11, 6, 16, 1, 2).eval(), te.tensor([[3]])
    cache = KVCache(model)
    cache.values.fill_(te.nan)
    cache.reset()
    assert te.allclose(cache(tokens[:, 0]), model(tokens)[:, 0], atol=1e-5)


def test_a_gpt_with_no_blocks_has_nothing_to_cache():
    model, tokens = GPT(11, 6, 16, 0, 2).eval(), te.tensor([[3]])
    assert te.allclose(KVCache(model)(tokens[:, 0]), model(tokens)[:, 0], atol=1e-5)


def test_what_the_cache_would_skip_is_refused():
    class Cooled(GPT):
        def forward(self, tokens):
            return super().forward(tokens) / 0.7

    with pytest.raises(TypeError, match="Cooled has its own"):
        KVCache(Cooled(11, 6, 16, 1, 2))
    cache = KVCache(model := GPT(11, 6, 16, 1, 2))
    model.blocks[0].register_forward_hook(lambda module, inputs, y: y + 1)
    with pytest.raises(ValueError, match="hook on Block"):
        cache(te.tensor([3]))


@pytest.mark.parametrize("batch", [0, -1, 2.5, 10**12])
def test_a_batch_out_of_range_is_refused(batch):
    with pytest.raises(ValueError, match="batch must be a whole number from 1 to 65,536"):
        KVCache(GPT(11, 6, 16, 1, 2), batch)


def test_a_cache_that_would_not_fit_is_refused():
    with pytest.raises(ValueError, match="smaller batch"):
        KVCache(GPT(11, 2**18, 16, 8, 2), 2**16)  # 17 TB.
