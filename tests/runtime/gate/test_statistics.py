import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cckd.runtime.gate.statistics import Paired, Score, binomial_tail, unpaired_interval

pairs = st.tuples(st.integers(0, 500), st.integers(0, 500), st.integers(1, 5000)).map(
    lambda counts: Paired(counts[0], counts[1], sum(counts))
)
scores = st.integers(1, 5000).flatmap(lambda n: st.integers(0, n).map(lambda right: Score(100 * right / n, n)))


def test_pairs_count_flips_in_each_direction():
    pair = Paired.of(np.array([1, 1, 1, 0, 0], bool), np.array([0, 0, 1, 1, 0], bool))
    assert (pair, pair.drop) == ((2, 1, 5), 20)


def test_paired_interval_matches_a_worked_value():
    # 0.01 +- 2.5758 * sqrt((0.02 - 0.0001) / 1000)
    assert Paired(14, 4, 998).interval() == pytest.approx((-0.1491, 2.1491), abs=1e-3)


@given(pairs)
def test_paired_interval_holds_the_drop_and_mirrors_when_the_models_swap(pair):
    low, high = pair.interval()
    assert -100 <= low <= pair.drop <= high <= 100
    assert Paired(pair.gained, pair.lost, pair.images).interval() == pytest.approx((-high, -low))


@given(pairs, st.floats(0.05, 2))
def test_the_advised_number_of_images_gives_the_wanted_width(pair, drop):
    images = pair.images_to_see(drop)
    flips = (pair.lost + pair.gained) / pair.images * images
    low, high = Paired(flips / 2, flips / 2, images).interval()
    assert (high - low) / 2 == pytest.approx(drop, rel=0.03)


@pytest.mark.parametrize(
    ("images", "lost", "gained"), [(30, 0.02, 0.01), (200, 0.05, 0), (1100, 0.008, 0.005), (1100, 0.3, 0.02)]
)
def test_paired_interval_covers_the_true_drop(images, lost, gained):
    draws = np.random.default_rng(0).multinomial(images, [lost, gained, 1 - lost - gained], 4000)
    intervals = np.array([Paired(a, b, images).interval() for a, b, _ in draws.tolist()])
    truth = 100 * (lost - gained)
    assert ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean() >= 0.98


@pytest.mark.parametrize(("first", "second"), [((0.96, 120), (0.94, 1100)), ((0.6, 20), (0.8, 50))])
def test_unpaired_interval_covers_the_true_drop(first, second):
    rng = np.random.default_rng(0)
    sides = [[Score(100 * k / n, n) for k in rng.binomial(n, p, 4000).tolist()] for p, n in (first, second)]
    truth = 100 * (first[0] - second[0])
    assert np.mean([low <= truth <= high for low, high in map(unpaired_interval, *sides, strict=True)]) >= 0.98


@given(scores, scores)
def test_unpaired_interval_holds_the_drop(before, after):
    low, high = unpaired_interval(before, after)
    assert -100.001 <= low <= before.accuracy - after.accuracy <= high <= 100.001


@given(st.integers(0, 40), st.integers(1, 40), st.floats(0.01, 0.99))
def test_binomial_tail_equals_the_plain_sum(least, trials, chance):
    plain = sum(math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k) for k in range(least, trials + 1))
    assert binomial_tail(least, trials, chance) == pytest.approx(plain, rel=1e-9)
