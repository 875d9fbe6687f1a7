import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cckd.distill.sampler import class_batches


@given(st.lists(st.integers(1, 40), min_size=2, max_size=12), st.integers(1, 4), st.integers(2, 8), st.integers(0, 99))
def test_batches_are_groups_of_one_class_and_never_a_single_image(counts, k, p, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    batches = class_batches(labels, p * k, k, np.random.default_rng(seed))
    assert batches
    assert all(2 <= len(batch) <= p * k for batch in batches)
    groups = labels[np.concatenate(batches)].reshape(-1, k)
    assert (groups == groups[:, :1]).all()
    assert len(labels) - len(set(np.concatenate(batches))) < p * k
    assert list(map(len, batches)) == list(map(len, class_batches(labels, p * k, k, np.random.default_rng(seed + 1))))


def test_a_balanced_set_gives_p_classes_a_batch_and_each_image_once():
    labels = np.repeat(np.arange(8), 12)
    batches = class_batches(labels, 16, 4, np.random.default_rng(0))
    assert [len(set(labels[batch])) for batch in batches] == [4] * 6
    assert sorted(np.concatenate(batches)) == list(range(96))


@pytest.mark.parametrize(("images", "per_class", "sizes"), [(17, 1, [8, 8]), (17, 4, [8, 8]), (5, 1, [5]), (5, 4, [8])])
def test_a_stray_image_makes_no_batch_of_one_and_a_tiny_set_still_has_a_step(images, per_class, sizes):
    assert list(map(len, class_batches(np.arange(images) % 2, 8, per_class, np.random.default_rng(0)))) == sizes
