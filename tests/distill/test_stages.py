import pytest
import torch
from msgspec.structs import replace

from cckd.distill import stages
from cckd.distill.checkpoint import load_checkpoint
from cckd.distill.network import preprocess_for
from cckd.distill.scenes import Scenes
from cckd.distill.settings import Augment, Distillation, Training
from cckd.runtime.dataset import read_dataset
from tests.fixtures import write_colours

TEACHER = Training(arch="test_resnet", pretrained=False, image_size=160, epochs=1, batch_size=8, learning_rate=3e-3)


@pytest.mark.parametrize("views", [0, 1], ids=["live", "cached"])
def test_a_student_trains_on_windows_and_is_saved_for_whole_images(tmp_path, views):
    write_colours(tmp_path / "data", per_class=6)
    settings, sides = replace(TEACHER, image_size=128, augment=Augment(window=0.67)), set()
    inputs = [preprocess_for("test_resnet", size) for size in (128, 160)]
    with Scenes(read_dataset(tmp_path / "data"), inputs, tmp_path, 0.8, 0.2, seed=0) as scenes:
        classes, teacher, path = len(scenes.classes), tmp_path / "teacher", tmp_path / "student"
        stages.fine_tune(stages.start_network(TEACHER, classes, 0), scenes, TEACHER, 0, teacher)
        student = stages.start_network(settings, classes, 0)
        student.body.conv1.register_forward_pre_hook(
            lambda _, images: sides.add(images[0].shape[2]) if torch.is_grad_enabled() else None
        )
        method = Distillation(method="hint+kd+cckd", views=views)
        stages.distil(student, scenes, settings, method, 0, path, teacher, tmp_path / "cache")
    assert sides == {96}
    assert load_checkpoint(path).card.preprocess.size == 128
