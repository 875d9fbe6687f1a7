from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cckd.runtime.gate.bounds import Limits
from cckd.runtime.gate.rules import Allowed, drop_fails, export_checks, paired_checks, slowdown_check
from cckd.runtime.gate.statistics import Paired
from cckd.runtime.manifest import ClassScore, Reference

DEFAULT = Allowed(0.5, strict=False)


def images_of(classes, each):
    return SimpleNamespace(members={f"c{n}": np.arange(n * each, (n + 1) * each) for n in range(classes)})


def failures(checks):
    return [check for check in checks if check.status == "failed"]


@pytest.mark.parametrize(("lost", "gained"), [(0.005, 0.005), (0.007, 0.005), (0.015, 0.013)])
def test_sound_exports_pass_although_their_drop_often_exceeds_the_budget(lost, gained):
    rng, images = np.random.default_rng(0), images_of(21, 52)
    before = rng.random(21 * 52) < 0.95
    chance = np.where(before, lost / before.mean(), gained / (~before).mean())
    exports = [before ^ (rng.random(len(before)) < chance) for _ in range(300)]
    assert sum(Paired.of(before, after).drop > 0.5 for after in exports) > 5
    red = sum(bool(failures(paired_checks("FP32", before, after, images, DEFAULT, Limits()))) for after in exports)
    assert red <= 1


def test_a_drop_of_two_points_fails_on_a_thousand_images():
    assert drop_fails(Paired(28, 6, 1100), DEFAULT)


@pytest.mark.parametrize(("pair", "fails"), [((3, 0, 9), True), ((2, 0, 2), True), ((1, 0, 9), False)])
def test_on_few_images_a_gross_fault_fails_and_one_flip_does_not(pair, fails):
    assert drop_fails(Paired(*pair), DEFAULT) is fails


@given(st.integers(0, 50), st.integers(0, 50), st.integers(0, 30))
def test_a_stated_bound_is_exact(lost, gained, tenths):
    assert drop_fails(Paired(lost, gained, 1000), Allowed(tenths / 10, strict=True)) == (lost - gained > tenths)


@given(st.integers(0, 100), st.integers(0, 100), st.integers(1, 2000))
def test_losing_one_more_image_never_turns_a_failure_into_a_pass(lost, gained, rest):
    images = lost + gained + rest
    assert drop_fails(Paired(lost, gained, images), DEFAULT) <= drop_fails(Paired(lost + 1, gained, images), DEFAULT)


@pytest.mark.parametrize(("classes", "each", "lost"), [(300, 3, 3), (200, 5, 5), (100, 25, 12)])
def test_one_ruined_class_fails_although_the_total_barely_moves(classes, each, lost):
    before = np.ones(classes * each, bool)
    after = before.copy()
    after[7 * each : 7 * each + lost] = False
    (failure,) = failures(paired_checks("FP32", before, after, images_of(classes, each), DEFAULT, Limits()))
    assert (failure.name, failure.message[:4]) == ("class drop against FP32", "'c7'")


@pytest.mark.parametrize(("accuracy", "fails"), [(0.96, False), (0.89, False), (0.8, True)])
def test_fp32_may_fall_below_exports_score_by_noise_and_shift_but_no_further(accuracy, fails):
    correct = np.arange(1100) < 1100 * accuracy
    assert bool(failures(export_checks(Reference(images=200, accuracy=96), correct, images_of(1, 1100)))) is fails


def test_exports_class_scores_show_one_class_ruined_in_fp32():
    per_class = {f"c{n}": ClassScore(images=8, accuracy=100) for n in range(45)}
    correct = np.arange(45 * 25) >= 25
    recorded = Reference(images=360, accuracy=100, per_class=per_class)
    (failure,) = failures(export_checks(recorded, correct, images_of(45, 25)))
    assert failure.message.startswith("'c0'")


@pytest.mark.parametrize(
    ("before_ms", "after_ms", "stated", "status"),
    [(10, 14, None, "passed"), (10, 16, None, "failed"), (0.02, 0.06, None, "passed"), (10, 11.1, 10, "failed")],
)
def test_slowdown_allows_for_jitter_only_by_default(before_ms, after_ms, stated, status):
    assert slowdown_check(before_ms, after_ms, Limits(max_slowdown=stated)).status == status
