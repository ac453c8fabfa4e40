from functools import cache

import pytest

import op_db

ENTRIES = op_db.entries()
CONVERSIONS = "bfloat16 bool byte cdouble cfloat char double float half int long short to".split()  # noqa: SIM905

#: The entries that refuse some samples, and what each refusal names. docs/pytorch.md lists the same.
REFUSED = {
    **dict.fromkeys(CONVERSIONS, "channels_last"),
    "linalg.lstsq": "driver",
    "linalg.lstsq.grad_oriented": "driver",
    "linalg.pinv.hermitian": "hermitian",
    "scatter_reduce.prod": "no gradient",
    "sparse.mm.reduce": "reduce",
    "to_sparse": "sparse_dim",
}


@cache
def checked(name):
    return op_db.check_entry(ENTRIES[name])


@pytest.mark.parametrize("name", ENTRIES)
def test_every_sample_agrees_or_is_refused_as_listed(name):
    _, refused = checked(name)
    assert bool(refused) == (name in REFUSED)
    assert all(REFUSED[name] in reason for reason in refused)


@pytest.mark.slow
def test_at_least_250_entries_agree_on_every_sample():
    assert sum(bool(agreed and not refused) for agreed, refused in map(checked, ENTRIES)) >= 250


@pytest.mark.parametrize("name", sorted(ENTRIES)[::12])
def test_a_few_samples_agree_on_every_backend(name, device):
    """Each new kernel must be compiled, so the whole run is left to `python tests/op_db.py simd` and `cuda`."""
    op_db.check_entry(ENTRIES[name], device, every=25)
