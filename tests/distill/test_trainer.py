import copy

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from cckd.distill.checkpoint import load_tensors
from cckd.distill.device import CPU_FP32, training_device
from cckd.distill.losses import create_losses
from cckd.distill.optimizer import learning_rate
from cckd.distill.settings import Augment, Training
from cckd.distill.stages import start_network
from cckd.distill.teacher import Teacher
from cckd.distill.trainer import Trainer
from cckd.distill.views import render_views
from cckd.runtime import CckdError

SETTINGS = Training(
    arch="test_resnet",
    pretrained=False,
    image_size=32,
    epochs=4,
    batch_size=8,
    images_per_class=2,
    learning_rate=3e-3,
    keep="last",
    augment=Augment(crop_area=0.5, turns=True),
)


def parts(settings=SETTINGS, device=CPU_FP32):
    student, mentor = start_network(settings, 3, 0), start_network(replace(settings, image_size=48), 3, 1)
    losses = create_losses("cckd+kd", {"cckd": {"weight": 1}}, student.probe(), mentor.probe())
    return student, mentor, losses, Teacher(mentor, losses, device)


def trainer(scenes, settings=SETTINGS):
    student, _, _, teacher = parts(settings, training_device())
    return Trainer(student, scenes, settings, training_device(), seed=0, teacher=teacher)


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def test_the_student_learns_and_the_teacher_does_not_change(scenes, tmp_path):
    student, mentor, _, teacher = parts()
    before = copy.deepcopy(mentor.state_dict())
    job = Trainer(student, scenes, replace(SETTINGS, epochs=15), CPU_FP32, seed=0, teacher=teacher)
    job.fit(tmp_path / "progress", "Student")
    assert job.history[-1].val_accuracy == 100
    assert job.history[-1].terms.keys() == {"cross_entropy", "cckd", "kd"}
    assert job.history[-1].terms["cckd"] < job.history[0].terms["cckd"]
    assert not mentor.training
    assert same(before, mentor.state_dict())


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_resumed_run_equals_an_unbroken_one(scenes, tmp_path, monkeypatch, optimizer):
    settings = replace(SETTINGS, optimizer=optimizer)
    whole, broken, resumed = (trainer(scenes, settings) for _ in range(3))
    whole.fit(tmp_path / "whole", "Student")
    validate = broken._validate
    monkeypatch.setattr(broken, "_validate", lambda: validate() if len(broken.history) < 2 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        broken.fit(tmp_path / "broken", "Student")
    assert len(resumed.resume(tmp_path / "broken")) == 2
    resumed.fit(tmp_path / "broken", "Student")
    assert same(whole.network.state_dict(), resumed.network.state_dict())
    assert [replace(each, seconds=0) for each in whole.history] == [
        replace(each, seconds=0) for each in resumed.history
    ]


def test_early_stopping_returns_to_the_best_epoch(scenes, tmp_path, monkeypatch):
    job, losses, states = trainer(scenes, replace(SETTINGS, epochs=9, patience=2)), iter([3, 1, 2, 1.5]), []

    def validate():
        states.append(copy.deepcopy(job.network.state_dict()))
        return next(losses), 0.0

    monkeypatch.setattr(job, "_validate", validate)
    job.fit(tmp_path / "progress", "Student")
    assert len(job.history) == 4
    assert same(states[1], job.network.state_dict())
    assert not same(states[3], job.network.state_dict())


def test_a_lasting_nan_names_its_term_and_spares_the_checkpoint(scenes, tmp_path, monkeypatch):
    job = trainer(scenes)
    monkeypatch.setattr(job._losses["kd"], "weight", lambda epoch: 1.0 if epoch < 2 else float("nan"))
    with pytest.raises(CckdError, match="term kd stopped being finite at step 1 of epoch 2"):
        job.fit(tmp_path / "progress", "Student")
    assert all(value.isfinite().all() for value in load_tensors(tmp_path / "progress", dict)[0].values())


def test_cached_targets_equal_live_ones_and_are_keyed_by_the_teacher(scenes, tmp_path):
    teacher, positions = parts()[3], np.array([20, 3, 3])
    live = teacher.targets(positions, 1, render_views(scenes, scenes.train[positions], 1, SETTINGS.augment, [48])[0])
    for key in ("first", "first", "second"):
        teacher.cache(scenes, 2, SETTINGS.augment, tmp_path, 1, key)
    assert teacher.live_size is None
    torch.testing.assert_close(teacher.targets(positions, 1, None), live, atol=1e-3, rtol=2e-3)
    assert len(list(tmp_path.iterdir())) == 4
    teacher.close()


def test_a_cache_over_its_limit_leaves_the_teacher_live(scenes, tmp_path):
    teacher = parts()[3]
    teacher.cache(scenes, 2, SETTINGS.augment, tmp_path, 1e-6, "key")
    assert teacher.live_size == 48
    assert not list(tmp_path.iterdir())


def test_the_schedules():
    cycle = replace(SETTINGS, epochs=10, learning_rate=1.0)
    assert [learning_rate(cycle, at) for at in (0.5, 1, 5.5, 10)] == pytest.approx([0.5, 1, 0.5, 0])
    assert learning_rate(replace(cycle, schedule="exponential", decay=0.5), 2.9) == 0.25
