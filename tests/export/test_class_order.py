import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cckd.export.class_order import better_order

NAMES = list("abcde")
LABELS = np.repeat(np.arange(5), 20)


@given(st.permutations(range(5)))
def test_the_true_order_is_found_in_spite_of_some_mistakes(order):
    found = np.argsort(order)[LABELS]
    found[::10] = 0
    assert better_order(NAMES, LABELS, found) == (None if order == sorted(order) else [NAMES[at] for at in order])


@given(st.integers(0, 999), st.integers(1, 20))
def test_a_model_that_guesses_is_left_alone(seed, per_class):
    labels = np.repeat(np.arange(5), per_class)
    assert better_order(NAMES, labels, np.random.default_rng(seed).integers(0, 5, len(labels))) is None


def test_two_images_prove_nothing():
    assert better_order(NAMES, np.arange(5), np.array([1, 0, 2, 3, 4])) is None
