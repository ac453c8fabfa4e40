"""Runs PyTorch's own op samples against us. `python tests/op_db.py` prints the coverage table."""

import argparse
import importlib.util
import sys
import types
import unittest
import warnings
from collections import Counter, defaultdict
from functools import cache
from operator import attrgetter

import tinygrad_edu as te
from oracle import assert_same, flat, torch
from tinygrad_edu.core import dispatch

#: Their results are random or undefined, or the entry tests a private variant.
NOT_COMPARABLE = {
    "bernoulli", "empty", "empty_like", "multinomial", "new_empty", "normal", "rand_like", "randint", "randint_like",
    "randn", "randn_like", "nn.functional.dropout", "nn.functional.dropout2d",
}  # fmt: skip


def _squared(vectors):
    return vectors * vectors


#: The sign of a singular vector or an eigenvector is free, so these compare what does not depend on it.
INVARIANTS = {
    "linalg.eigh": lambda w, v: (w, _squared(v)),
    "linalg.svd": lambda u, s, vh: (s, _squared(u[..., : s.shape[-1]]), _squared(vh[..., : s.shape[-1], :])),
    "linalg.lstsq": lambda solution, *_: solution,
}


#: op_db passes the differentiable arguments of these first.
WRAPPED = {
    "einsum": lambda tensors, equation: te.einsum(equation, tensors),
    "nn.functional.embedding": lambda weight, index, **options: te.nn.functional.embedding(index, weight, **options),
    "linalg.pinv.singular": lambda a, b: te.linalg.pinv(a @ b.mT),
}


def ours(entry):
    """Our function for an entry, or None."""
    if entry.full_name in WRAPPED:
        return WRAPPED[entry.full_name]
    as_method = entry.name.startswith("__") or not hasattr(torch, entry.name.split(".")[0])
    as_method |= entry.name == "where" or isinstance(getattr(torch, entry.name, None), torch.dtype)
    try:
        found = attrgetter(entry.name)(te.Tensor if as_method else te)
    except AttributeError:
        return None
    return found.fget if isinstance(found, property) else found


@cache
def database(module, name):
    """One of the lists that PyTorch's own tests go through."""
    if "expecttest" not in sys.modules and not importlib.util.find_spec("expecttest"):
        # Only PyTorch's own test classes use it, and we use none.
        sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase)
    return getattr(importlib.import_module(f"torch.testing._internal.{module}"), name)


@cache
def taking_floats():
    op_db = database("common_methods_invocations", "op_db")
    return [entry for entry in op_db if torch.float32 in entry.supported_dtypes("cpu")]


def entries():
    return {entry.full_name: entry for entry in taking_floats() if entry.name not in NOT_COMPARABLE and ours(entry)}


def converted(value, device, leaves):
    """A PyTorch argument as ours. A tensor keeps its strides and its whole storage."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided:
            dense = converted(value.detach().to_dense(), device, [])
            return dense.to_sparse() if value.layout == torch.sparse_coo else dense.to_sparse_csr()
        if twin := [x for theirs, x in leaves if theirs is value]:
            return twin[0]
        storage = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage().cpu())
        x = te.tensor(storage.numpy(), device=device).as_strided(value.shape, value.stride(), value.storage_offset())
        x = x.detach().requires_grad_(value.requires_grad)
        leaves += [(value, x)] * value.requires_grad
        return x
    if isinstance(value, (list, tuple)):
        items = [converted(item, device, leaves) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {key: device if key == "device" else converted(item, device, leaves) for key, item in value.items()}
    if isinstance(value, (torch.dtype, torch.memory_format, torch.layout)):
        if not hasattr(te, name := str(value).removeprefix("torch.")):
            raise NotImplementedError(f"te.{name}")
        return getattr(te, name)
    return device if isinstance(value, torch.device) or value == "cpu" else value


def reference(entry, sample):
    if entry.name != "cov":
        return entry.op(sample.input, *sample.args, **sample.kwargs)
    # Where the gradient of its weights is exactly 0, PyTorch's float32 gives 3e-5. Its float64 is right.
    wide = {
        key: value.double() if key == "aweights" and value is not None else value
        for key, value in sample.kwargs.items()
    }
    return entry.op(sample.input.double(), **wide).float()


def check_sample(entry, sample, device):
    leaves = []
    args, kwargs = converted(((sample.input, *sample.args), sample.kwargs), device, leaves)
    expected, got = reference(entry, sample), ours(entry)(*args, **kwargs)
    if invariant := INVARIANTS.get(entry.name):
        expected, got = invariant(*expected), invariant(*got)
    pairs = list(zip(flat(got), flat(expected), strict=True))
    for y, theirs in pairs:
        assert_same(y, theirs)

    pairs = [(y, theirs) for y, theirs in pairs if getattr(theirs, "requires_grad", False)]
    pairs = [
        (y, theirs) if theirs.layout == torch.strided else (y.to_dense(), theirs.to_dense()) for y, theirs in pairs
    ]
    if not pairs or not leaves:
        return
    seeds = [torch.randn(theirs.shape, dtype=theirs.dtype) for _, theirs in pairs]
    try:
        wanted = torch.autograd.grad(
            [theirs for _, theirs in pairs], [x for x, _ in leaves], seeds, materialize_grads=True
        )
    except (RuntimeError, NotImplementedError):
        return  # PyTorch has no gradient for this sample.
    seeds = [seed.float() if seed.dtype is torch.bfloat16 else seed for seed in seeds]  # NumPy has no bfloat16.
    tracked = [(y, te.tensor(seed.numpy(), device=y.device)) for (y, _), seed in zip(pairs, seeds) if y.requires_grad]
    inputs = [x for _, x in leaves]
    found = [te.zeros_like(x) for x in inputs]
    if tracked:
        found = te.autograd.grad([y for y, _ in tracked], inputs, [dy for _, dy in tracked], materialize_grads=True)
    for grad, theirs in zip(found, wanted):
        assert_same(grad, theirs)


def check_entry(entry, device="cpu", every=1):
    """Raises on a wrong answer. Returns the number of samples that agreed, and a count of each refusal."""
    agreed, refused = 0, Counter()
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        samples = list(entry.sample_inputs("cpu", torch.float32, requires_grad=entry.supports_autograd))
        for sample in samples[::every]:
            if sample.kwargs.get("dropout_p"):
                continue
            try:
                check_sample(entry, sample, device)
            except NotImplementedError as refusal:
                refused[str(refusal)] += 1
            except Exception as error:
                error.add_note(sample.summary())
                raise
            else:
                agreed += 1
    return agreed, refused


def family(name):
    return next((each for each in ("nn.functional", "linalg", "fft", "sparse") if name.startswith(f"{each}.")), "other")


def print_coverage(backend, every):
    device = "cuda" if backend == "cuda" else "cpu"
    if backend == "simd":
        te.use_backend("simd")
        dispatch.load("simd").smallest = 0  # Otherwise samples this small would all be handed to NumPy.
    rows, notes = defaultdict(Counter), []
    for entry in taking_floats():
        rows[family(entry.full_name)]["Entries"] += 1
    for name, entry in entries().items():
        row = rows[family(name)]
        row["Offered"] += 1
        try:
            agreed, refused = check_entry(entry, device, every)
        except Exception as error:
            row["Wrong"] += 1
            notes.append(f"WRONG {name}: {error!r:.300}")
            continue
        row.update({"Refuse some" if refused else "Agree on all": 1, "Samples that agree": agreed})
        notes += [f"{name} refuses {count}: {reason}" for reason, count in refused.items()]
    columns = ["Entries", "Offered", "Agree on all", "Refuse some", "Wrong", "Samples that agree"]
    print(f"| Family | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, row in [*sorted(rows.items()), ("all", sum(rows.values(), Counter()))]:
        print(f"| {name} | {' | '.join(f'{row[column]:,}' for column in columns)} |")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", nargs="?", default="numpy", choices=["numpy", "simd", "cuda"])
    parser.add_argument("--every", type=int, default=1, help="take only every nth sample of an entry")
    print_coverage(**vars(parser.parse_args()))
