import copy

import numpy as np
import pytest

from cckd.export.calibration import Calibration
from cckd.export.ranges import Ranges
from cckd.runtime import CckdError


def test_the_sample_is_seeded_balanced_and_from_training_images(scenes):
    skewed = copy.copy(scenes)
    skewed.train = scenes.train[6:]
    first, again, other = (Calibration(skewed, 32, 9, seed).indices for seed in (0, 0, 1))
    assert np.bincount(scenes.labels[first]).tolist() == [3, 3, 3]
    assert set(first) <= set(skewed.train)
    assert first.tolist() == again.tolist() != other.tolist()


def test_no_images_is_an_error(scenes):
    with pytest.raises(CckdError, match="needs training images"):
        Calibration(scenes, 32, 0, 0)


def rounding_error(values, low, high):
    step = (high - low) / 255
    return np.square(np.round(values.clip(low, high) / step) * step - values).mean()


def test_ranges_ignore_outliers_but_never_clip_an_exact_tensor():
    values = np.random.default_rng(0).laplace(size=(4, 500_000)).astype(np.float32)
    values[2, 0] = 60
    ranges = Ranges(lambda: ({"a": row, "b": row, "logits": row} for row in values), {"b": (-3, np.inf)}, ["logits"])
    extremes = (float(values.min()), 60)
    assert ranges.choose("minmax") == {"a": extremes, "b": (-3, 60), "logits": extremes}
    assert ranges.choose("percentile")["a"] == pytest.approx(np.quantile(values, (1e-5, 1 - 1e-5)), abs=0.1)
    best = min(rounding_error(values[2:], low, high) for low in (-8, -10, -12) for high in (10, 20, 30, 45, 60))
    assert rounding_error(values[2:], *ranges.choose("mse")["a"]) < 1.15 * best
    assert rounding_error(values, *ranges.choose("mse")["a"]) < rounding_error(values, *extremes)
    assert ranges.choose("mse")["logits"] == extremes


def test_a_tensor_of_zeros_has_an_empty_range():
    assert Ranges(lambda: [{"a": np.zeros(4, np.float32)}], {}).choose("mse") == {"a": (0, 0)}
