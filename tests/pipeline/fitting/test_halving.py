"""Whole searches on made-up candidates, with a clock that follows the plan's own estimates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cckd.pipeline.fitting.budget import Budget, front
from cckd.pipeline.fitting.halving import Halving, affordable_epochs, export_seconds, rungs
from cckd.pipeline.fitting.space import by_promise, small_cuts, usual_sizes
from cckd.pipeline.fitting.trial import Score, Trial

SMALL = Budget(max_size_mb=1)


def trial(name, latency_ms=1.0, size=64, **fields):
    fields = {"bytes": 1000, "epoch_seconds": 10.0} | fields
    return Trial(arch=str(name), image_size=size, backend="tflite", precision="int8", latency_ms=latency_ms, **fields)


def simulate(halving, trials, accuracy, seconds):
    """Return the time spent, and how many trained at each step."""
    spent, counts = 0.0, []
    while steps := halving.promote(trials, seconds - spent):
        counts.append(len(steps))
        for each, goal in steps:
            assert each.epochs < goal <= halving.epochs
            spent += 2 + (goal - each.epochs) * each.epoch_seconds
            each.val_losses += [(100 - accuracy(each)) / (1 + epoch) for epoch in range(each.epochs, goal)]
            if goal == halving.epochs:
                each.score = Score(accuracy(each), 1)
                spent += export_seconds(each)
    return spent, counts


@given(
    st.lists(st.tuples(st.floats(0.1, 30), st.floats(0.1, 9), st.floats(50, 100)), min_size=1, max_size=30),
    st.integers(1, 60),
    st.floats(0, 5000),
    st.sampled_from([SMALL, Budget(min_accuracy=80)]),
)
def test_a_search_ends_with_a_winner_and_keeps_to_any_time_that_allows_one(rows, epochs, seconds, budget):
    trials = [trial(at, latency_ms, epoch_seconds=pace) for at, (pace, latency_ms, _) in enumerate(rows)]
    epochs = affordable_epochs(trials, epochs, seconds)
    spent, _ = simulate(Halving(budget, epochs), trials, lambda each: rows[int(each.arch)][2], seconds)
    assert budget.choose(trials).epochs == epochs
    # A leader may be sent on with up to 15% of its schedule past the end, which the deadline then cuts off.
    slowest = max(trials, key=lambda each: each.epoch_seconds)
    if seconds > 10 * export_seconds(slowest):
        assert spent <= seconds + 0.15 * epochs * slowest.epoch_seconds


def test_with_time_to_spare_the_field_is_halved_and_the_best_wins():
    trials = [trial(at) for at in range(16)]
    _, counts = simulate(Halving(SMALL, 16), trials, lambda each: 70 + 7 * int(each.arch) % 16, 1e6)
    assert (rungs(16), counts) == ([2, 4, 8, 16], [16, 8, 4, 2, 1, 1])
    assert SMALL.choose(trials).accuracy == 85


@pytest.mark.parametrize(("seconds", "epochs"), [(1e5, 48), (5000, 30), (1000, 16), (100, 6)])
def test_less_time_costs_epochs_then_the_largest_inputs_then_epochs_again(seconds, epochs):
    trials = [trial("a", size=size, epoch_seconds=pace) for size, pace in ((64, 1), (128, 10), (224, 100))]
    assert affordable_epochs(trials, 48, seconds) == epochs


def test_more_workers_take_more_candidates():
    alone, four = (Halving(SMALL, 16, workers).promote([trial(at) for at in range(16)], 400) for workers in (1, 4))
    assert 1 < len(alone) < len(four)


def test_an_accuracy_is_found_by_bisection_with_its_margin():
    trials, budget = [trial(at, latency_ms=at) for at in range(1, 17)], Budget(min_accuracy=90)
    simulate(Halving(budget, 16), trials, lambda each: 83 + each.latency_ms, 1e6)
    assert budget.choose(trials).accuracy == 91
    assert sum(each.score is not None for each in trials) <= 5


def test_the_nearest_to_an_accuracy_out_of_reach_is_the_most_accurate_within_the_other_limits():
    budget = Budget(min_accuracy=99, max_size_mb=1)
    trials = [trial(0, score=Score(90, 1)), trial(1, 5, score=Score(95, 1)), trial(2, bytes=2e6, score=Score(100, 1))]
    assert budget.choose(trials) is trials[1]
    assert not any(map(budget.met_by, trials))


def test_the_margin_is_a_standard_error_that_is_never_zero():
    assert Score.of(np.repeat([0.0, 1.0], 50)) == Score(50, 5)
    assert Score.of(np.ones(100)) == Score(100, pytest.approx(0.99))


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6))))
def test_the_front_is_the_points_that_none_beats(points):
    found = front([trial(merit, latency_ms) for latency_ms, merit in points], lambda each: int(each.arch))
    unbeaten = {(x, y) for x, y in points if not any(a <= x and b >= y and (a, b) != (x, y) for a, b in points)}
    assert [(each.latency_ms, int(each.arch)) for each in found] == sorted(unbeaten)


def test_the_networks_take_turns_and_large_inputs_come_first():
    trials = [trial(arch, size=size) for arch in ("a", "a,width=0.5", "b") for size in (64, 96)]
    assert [each.name for each in by_promise(trials)[:4]] == [
        "a at 96 px",
        "b at 96 px",
        "a,width=0.5 at 96 px",
        "b at 64 px",
    ]


def test_a_whole_network_that_is_affordable_only_when_tiny_does_not_lead():
    trials = [trial("a", size=64), *(trial("a,width=0.5", size=size) for size in (64, 96, 128))]
    assert by_promise(trials)[0].name == "a,width=0.5 at 128 px"


def test_one_bad_epoch_does_not_drop_the_leader():
    trials = [trial(at, val_losses=losses) for at, losses in enumerate([[0.5, 0.4], [0.5, 0.3], [0.2, 0.6]])]
    assert [each.arch for each, _ in Halving(SMALL, 16).promote(trials, 1e6)] == ["2", "1"]


def test_the_space_suits_the_network_and_the_images():
    assert small_cuts("resnet18", 2.5)[0] == "resnet18,blocks=2-2-2,width=0.75"
    assert small_cuts("resnet18", 0.01) == ["resnet18,blocks=1-1-1,width=0.5"]
    assert small_cuts("test_convnext", None) == ["test_convnext"]
    assert (usual_sizes(32), usual_sizes(128), usual_sizes(600)[-1]) == ([64], [64, 96, 128], 224)
