from collections import namedtuple

import pytest

import tinygrad_edu as te
from oracle import assert_both_refuse, assert_same, cases, evaluate, torch
from tinygrad_edu.utils import data


def names(t):
    class Stream(t.utils.data.IterableDataset):
        def __iter__(self):
            return iter(range(5))

    rows = t.utils.data.TensorDataset(t.arange(14.0).view(7, 2), t.arange(7))
    classes = {name: getattr(t.utils.data, name) for name in data.__all__}
    return {"rows": rows, "Stream": Stream, "Point": namedtuple("Point", "x y"), **classes}


@cases("""
    DataLoader(rows, 3)
    DataLoader(rows, 3, drop_last=True)
    DataLoader(rows, None)
    DataLoader(rows, 2, sampler=[6, 0, 0])
    DataLoader(rows, batch_sampler=[[1, 2], [5]])
    DataLoader(rows, 4, collate_fn=len)
    DataLoader(Subset(Subset(rows, range(1, 7)), T([4, 0, 2])), 2)
    DataLoader(ConcatDataset([rows, Subset(rows, []), Subset(rows, [1])]) + rows, 4)
    DataLoader(t.arange(5), 2)
    DataLoader([{"a": np.ones(2), "b": (1, 2.5, True, "text"), "c": Point(np.float32(1), T(2))}] * 3, 2)
    DataLoader([(np.ones(2), 1)] * 2, None)
    DataLoader(Stream(), 2)
    BatchSampler(SequentialSampler(rows), 3, False)
""")
def test_batches_are_pytorchs_on_every_pass(line):
    length = "0" if "Stream" in line else "len(loader)"
    source = f"loader = {line}; list(loader), list(loader), {length}"
    assert_same(evaluate(te, source, **names(te)), evaluate(torch, source, **names(torch)))


def test_shuffling_visits_everything_in_a_new_seeded_order_each_pass():
    def passes():
        loader = data.DataLoader(range(20), 6, shuffle=True, generator=te.Generator().manual_seed(1))
        return [te.cat(list(loader)).tolist() for _ in range(2)]

    first, second = passes()
    assert first != second and sorted(first) == sorted(second) == list(range(20)) and passes() == [first, second]


def test_random_samplers_draw_what_they_promise():
    assert sorted(data.SubsetRandomSampler([5, 9, 7])) == [5, 7, 9]
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    assert set(data.RandomSampler(range(3), True, 100)) == {0, 1, 2}
    assert set(data.WeightedRandomSampler([0, 1, 2], 100)) == {1, 2}


@pytest.mark.parametrize(("lengths", "counts"), [([7, 4], [7, 4]), ([0.5, 0.3, 0.2], [6, 3, 2])])
def test_a_random_split_shares_out_every_sample_once(lengths, counts):
    parts = data.random_split(range(11), lengths)
    assert list(map(len, parts)) == counts and sorted(x for part in parts for x in part) == list(range(11))


@cases("""
    DataLoader(rows, num_workers=10**6)
    DataLoader(rows, num_workers=1.5)
    DataLoader(rows, num_workers=2, prefetch_factor=10**12)
    DataLoader(rows, num_workers=2, prefetch_factor=-1)
    DataLoader(Stream(), batch_size=10**12)
    next(iter(DataLoader(range(10**12), shuffle=True)))
    list(SubsetRandomSampler(range(10**12)))
    RandomSampler(rows, num_samples=10**12)
    RandomSampler(rows, num_samples=0)
    WeightedRandomSampler([1, 2], 10**12)
    DistributedSampler(rows, 10**12, 0)
    random_split(range(10**12), [0.5, 0.5])
""")
def test_a_size_past_its_limit_is_refused(line):
    with pytest.raises(ValueError, match=r"must be a whole number from \d to"):
        evaluate(te, line, **names(te))


def test_many_passes_over_a_small_dataset_are_drawn_as_they_are_needed():
    assert next(iter(data.RandomSampler(range(1), num_samples=10**8))) == 0


def test_a_dataset_that_raises_stop_iteration_does_not_cut_the_pass_short():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(data.DataLoader(range(4), collate_fn=lambda batch: next(iter(()))))


@cases("""
    t.utils.data.DataLoader([1], 0)
    t.utils.data.DataLoader([1], num_workers=-1)
    t.utils.data.DataLoader([1], shuffle=True, sampler=[0])
    list(t.utils.data.DataLoader([], shuffle=True))
    list(t.utils.data.DataLoader([None], 1))
    list(t.utils.data.DataLoader([t.ones(1), t.ones(2)], 2))
    t.utils.data.random_split(range(5), [2, 2])
""")
def test_misuse_raises_the_kind_of_error_that_pytorch_does(line):
    assert_both_refuse(line)
