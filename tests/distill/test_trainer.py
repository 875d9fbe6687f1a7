import copy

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


def parts(settings=SETTINGS, device=CPU_FP32, method="cckd+kd"):
    student, mentor = start_network(settings, 3, 0), start_network(replace(settings, image_size=48), 3, 1)
    losses = create_losses(method, {"cckd": {"weight": 1}}, student.probe(), mentor.probe())
    return student, mentor, losses, Teacher(mentor, losses, device)


def trainer(scenes, settings=SETTINGS):
    student, _, _, teacher = parts(settings, training_device(), "cckd+kd+vid")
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


def test_a_short_run_ends_with_the_statistics_of_its_own_images(scenes, tmp_path):
    settings = replace(SETTINGS, epochs=1)
    network = start_network(settings, 3, 0)
    network.body.bn1.running_mean.fill_(1000)
    job = Trainer(network, scenes, settings, CPU_FP32, seed=0)
    job.fit(tmp_path / "progress", "Student")
    assert network.body.bn1.running_mean.abs().max() < 10
    assert (job.history[-1].val_loss, job.history[-1].val_accuracy) == job._validate()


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
    assert same(whole._losses["vid"].state_dict(), resumed._losses["vid"].state_dict())
    assert [replace(each, seconds=0) for each in whole.history] == [
        replace(each, seconds=0) for each in resumed.history
    ]


def test_early_stopping_returns_to_the_best_epoch(scenes, tmp_path, monkeypatch):
    job, losses, states = trainer(scenes, replace(SETTINGS, epochs=9, patience=2)), iter([3, 1, 2, 1.5, 0.5]), []

    def validate():
        states.append(copy.deepcopy(dict(job.network.named_parameters())))
        return next(losses), 0.0

    monkeypatch.setattr(job, "_validate", validate)
    job.fit(tmp_path / "progress", "Student")
    assert [each.val_loss for each in job.history] == [3, 0.5, 2, 1.5]  # The kept epoch is validated again.
    assert same(states[1], job.network.state_dict())
    assert not same(states[3], job.network.state_dict())


def test_a_lasting_nan_names_its_term_and_spares_the_checkpoint(scenes, tmp_path, monkeypatch):
    job = trainer(scenes)
    monkeypatch.setattr(job._losses["kd"], "weight", lambda epoch: 1.0 if epoch < 2 else float("nan"))
    with pytest.raises(CckdError, match="term kd stopped being finite at step 1 of epoch 2"):
        job.fit(tmp_path / "progress", "Student")
    assert all(value.isfinite().all() for value in load_tensors(tmp_path / "progress", dict)[0].values())


def test_the_schedules():
    cycle = replace(SETTINGS, epochs=10, learning_rate=1.0)
    assert [learning_rate(cycle, at) for at in (0.5, 1, 5.5, 10)] == pytest.approx([0.5, 1, 0.5, 0])
    assert learning_rate(replace(cycle, schedule="exponential", decay=0.5), 2.9) == 0.25
