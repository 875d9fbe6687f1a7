from contextlib import closing

import numpy as np
import pytest
import torch
from torch import nn

from cckd.distill.device import CPU_FP32
from cckd.distill.losses import create_losses, loss_names
from cckd.distill.network import create_network
from cckd.distill.settings import Augment
from cckd.distill.teacher import Teacher
from cckd.distill.views import draw_views

POSITIONS = np.array([20, 3, 3, 11, 0, 1, 2, 4])


def teacher_for(method, network=None, **options):
    torch.manual_seed(0)
    network = network or create_network("test_resnet", 3, 48)
    losses = create_losses(method, {method: options}, network.probe(), network.probe())
    return closing(Teacher(network, losses, CPU_FP32))


def targets(teacher, scenes, ways):
    indices = scenes.train[POSITIONS]
    views = draw_views(scenes.digests[indices], 0, Augment())._replace(ways=np.resize(ways, len(indices)))
    return teacher.targets(POSITIONS, views, views.render(scenes.read(indices, 48), 48))


@pytest.mark.parametrize("method", loss_names())
def test_cached_targets_of_an_unmoved_image_are_the_live_ones(scenes, tmp_path, method):
    with teacher_for(method) as teacher:
        live = targets(teacher, scenes, 0)
        teacher.cache(scenes, 1, tmp_path, 1, "key")
        assert teacher.live_sizes is None
        torch.testing.assert_close(targets(teacher, scenes, 0), live, atol=2e-3, rtol=2e-3)


def test_a_teacher_that_has_no_up_or_left_gives_its_live_targets_in_every_orientation(scenes, tmp_path):
    network = create_network("test_resnet", 3, 48)
    # Blocks of pixels, averaged, turn exactly as the image does.
    layers = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(3, 32, 1))
    network.body.conv1, network.body.maxpool = layers, nn.AvgPool2d(2)
    network.body.bn1 = network.body.layer1 = nn.Identity()
    network.body.layer2, network.body.layer3 = nn.AvgPool2d(2), nn.AvgPool2d(2)
    network.body.layer4 = nn.Conv2d(32, network.body.num_features, 1)
    with teacher_for("vid", network, strides=[8, 16]) as teacher:
        live = targets(teacher, scenes, range(8))
        teacher.cache(scenes, 8, tmp_path, 1, "key")
        torch.testing.assert_close(targets(teacher, scenes, range(8)), live, atol=2e-3, rtol=2e-3)


def test_the_cache_is_keyed_by_the_teacher_and_shared_by_the_losses(scenes, tmp_path):
    counts = []
    for method, key in (("kd", "first"), ("dkd", "first"), ("kd", "second"), ("nst", "second")):
        with teacher_for(method) as teacher:
            teacher.cache(scenes, 2, tmp_path, 1, key)
        counts.append(len(list(tmp_path.iterdir())))
    assert counts == [1, 1, 2, 3]


def test_a_cache_over_its_limit_leaves_the_teacher_live(scenes, tmp_path):
    with teacher_for("kd") as teacher:
        teacher.cache(scenes, 2, tmp_path, 1e-6, "key")
        assert teacher.live_sizes == (48, 48)
    assert not list(tmp_path.iterdir())


def test_a_transformer_stays_live(scenes, tmp_path):
    with teacher_for("kd", create_network("test_vit", 3, 160)) as teacher:
        teacher.cache(scenes, 2, tmp_path, 1, "key")
        assert teacher.live_sizes == (160, 160)
