import numpy as np
import pytest
import torch
from torch import nn

from cckd.distill.network import Network, create_network
from cckd.pipeline.answers import Answers, embedded_positions
from cckd.pipeline.page.charts import smoothed
from cckd.pipeline.page.galleries import confident_mistakes, flips
from cckd.pipeline.page.gradcam import grad_cam
from cckd.pipeline.page.pictures import to_rgb
from cckd.pipeline.page.projection import project
from cckd.pipeline.page.scores import accuracy_interval, score
from cckd.runtime.preprocess import Preprocess


def answers(labels, scores):
    return Answers(np.array(labels), np.array(scores), np.empty(0))


def test_scores_are_by_row_and_skip_a_class_with_no_image():
    scores = score(np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 0, 2, 1, 0]), 3)
    assert (scores.by_class, scores.average) == ([75, 50, None], 62.5)
    assert scores.confusion == [(0, 0, 3, 75), (0, 2, 1, 25), (1, 0, 1, 50), (1, 1, 1, 50)]
    # They agree on 24 / 36, and chance gives (4 * 4 + 2 * 1) / 36.
    assert scores.kappa == pytest.approx(1 / 3)
    assert score(np.array([1, 1]), np.array([1, 1]), 2).kappa is None


def test_the_interval_is_wilsons():
    assert accuracy_interval(90, 100) == pytest.approx((82.56, 94.48), abs=0.01)


def test_smoothing_keeps_six_tenths_of_the_past():
    assert smoothed([10, 0, 5]) == pytest.approx([10, 6, 5.6])


def test_mistakes_and_flips_come_worst_first():
    truth = np.zeros(5, int)
    student, int8 = answers([0, 1, 1, 0, 0], [0.5, 0.6, 0.9, 0.7, 1]), answers([1, 0, 2, 2, 0], [1] * 5)
    assert confident_mistakes(truth, student).tolist() == [2, 1]
    flipped = flips(truth, student, int8)
    assert (flipped.positions.tolist(), flipped.broken, flipped.mended) == ([3, 0, 2, 1], 2, 1)


class Colours(nn.Module):
    """Its logits are the mean of each channel."""

    feature_info = ({"reduction": 4, "module": "stage"},)

    def __init__(self):
        super().__init__()
        self.stage, self.head = nn.AvgPool2d(4), nn.Identity()

    def get_classifier(self):
        return self.head

    def forward_features(self, image):
        return self.stage(image)

    def forward_head(self, features):
        return self.head(features.mean((2, 3)))


def test_grad_cam_finds_the_colour_that_each_label_stands_for():
    pixels = np.zeros((3, 8, 8, 3), np.uint8)
    pixels[:, :4, 4:, 0], pixels[:, 4:, 4:, 0], pixels[:, 4:, :4, 2] = 200, 100, 50
    network = Network(Colours(), "colours", Preprocess.rgb(8, (0, 0, 0), (1, 1, 1)))
    with torch.no_grad():
        maps = grad_cam(network, pixels, np.array([0, 1, 2]))
    np.testing.assert_allclose(maps[4], [[[0, 1], [0, 0.5]], [[0, 0], [0, 0]], [[0, 0], [1, 0]]], atol=1e-6)


@pytest.mark.parametrize("arch", ["mobilenetv2_035", "swin_tiny_patch4_window7_224"])
def test_grad_cam_has_the_shape_of_each_stage_in_either_layout(arch):
    pixels = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8)
    maps = grad_cam(create_network(arch, 2, 224), pixels, np.array([1]))
    assert {stride: each.shape for stride, each in maps.items()} == {s: (1, 224 // s, 224 // s) for s in (4, 8, 16, 32)}


def test_projection_keeps_neighbours_and_survives_tiny_or_collapsed_sets():
    embeddings = np.random.default_rng(0).normal(size=(40, 16)).astype(np.float32)
    embeddings[20:] += 10
    points = project(embeddings)
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(1)[:, 1]
    assert ((nearest < 20) == (np.arange(40) < 20)).all()
    for awkward in (embeddings[:1], embeddings[:2], np.ones_like(embeddings)):
        assert np.isfinite(project(awkward)).sum() == 2 * len(awkward)


def test_a_large_test_split_is_sampled_evenly():
    assert embedded_positions(3).tolist() == [0, 1, 2]
    assert np.bincount(embedded_positions(50_000) // 5000).tolist() == [100] * 10


@pytest.mark.parametrize(("channels", "shown"), [(1, [0, 0, 0]), (2, [0, 0, 0]), (3, [0, 1, 2]), (13, [0, 1, 2])])
def test_any_number_of_channels_is_shown_as_three(channels, shown):
    assert to_rgb(np.arange(channels, dtype=np.uint8).reshape(1, 1, -1)).tolist() == [[shown]]
