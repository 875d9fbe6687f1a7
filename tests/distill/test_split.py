from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cckd.distill.split import split_samples
from cckd.runtime import CckdError
from cckd.runtime.dataset import Sample


def dataset(counts, split=""):
    return [
        Sample(f"{split}/{label}/{n}", f"c{label}", split) for label, count in enumerate(counts) for n in range(count)
    ]


def split(samples, digests=None, ratio=0.6, seed=0):
    return split_samples(samples, digests or range(len(samples)), ratio, 0.1, seed)


@given(st.lists(st.integers(8, 60), min_size=2, max_size=5), st.floats(0.3, 0.9), st.integers(0, 99))
def test_every_class_is_split_at_the_ratio(counts, ratio, seed):
    sizes = Counter(sample[1:] for sample in split(dataset(counts), ratio=ratio, seed=seed))
    for label, count in enumerate(counts):
        train, val, test = (sizes[f"c{label}", part] for part in ("train", "val", "test"))
        assert min(train, val, test) >= 1
        assert abs(train + val - ratio * count) < 1
        assert train + val + test == count


@given(st.lists(st.integers(0, 49), max_size=30), st.randoms(use_true_random=False))
def test_twins_stay_together_and_file_order_does_not_matter(copies, random):
    samples = dataset([25, 25])
    pairs = [*zip(samples, range(50), strict=True), *((Sample(f"copy{n}", "c1"), d) for n, d in enumerate(copies))]
    first = split(*zip(*pairs, strict=True))
    assert all(sample.split == first[digest].split for sample, (_, digest) in zip(first, pairs, strict=True))
    random.shuffle(pairs)
    assert set(split(*zip(*pairs, strict=True))) == set(first)


def test_the_seed_changes_the_split():
    assert split(dataset([20, 20])) == split(dataset([20, 20])) != split(dataset([20, 20]), seed=1)


def test_a_given_test_part_is_kept_and_its_twins_leave_training():
    result = split(dataset([10, 10], "train") + dataset([1, 1], "test"), [*range(20), 0, 99])
    assert Counter(sample.split for sample in result) == {"train": 17, "val": 2, "test": 3}
    assert result[0].split == "test"


def test_without_a_test_part_the_given_val_part_is_held_out():
    result = split(dataset([10, 10], "train") + dataset([3, 3], "val"))
    assert [sample.split == "test" for sample in result] == [False] * 20 + [True] * 6


def test_a_saved_split_is_reproduced_whatever_the_seed():
    first = split(dataset([20, 20]))
    assert split(first, ratio=0.9, seed=5) == first


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (dataset([9]), "at least two classes"),
        (dataset([9, 1]), "'c1' has too few: /1/0"),
        (dataset([9, 9, 1], "train") + dataset([1, 1], "test"), "'c2' has too few"),
        (dataset([2, 2]), "none is left for validation"),
        (dataset([9, 9], "train") + dataset([1, 1, 1], "test"), "'c2', as in"),
    ],
)
def test_data_that_cannot_be_split_is_an_error(samples, cause):
    with pytest.raises(CckdError, match=cause):
        split(samples)


def test_a_name_that_split_csv_could_not_hold_is_refused():
    with pytest.raises(CckdError, match=r"(?s)not UTF-8.*rivi\\udce8re"):
        split([*dataset([9, 9]), Sample("rivi\udce8re.png", "c0")])
