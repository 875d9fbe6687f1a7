import pickle
from argparse import Namespace

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
import torchvision

from cckd.export.foreign_weights import load_foreign_weights
from cckd.export.loading import foreign_source
from cckd.pipeline import export
from cckd.runtime import CckdError, Classifier

CLASSES = ["blue", "green", "red"]
MEAN, STD = (0.2, 0.5, 0.4), (0.5, 0.2, 0.3)


def normalised(pixels):
    return ((torch.from_numpy(pixels) / 255 - torch.tensor(MEAN)) / torch.tensor(STD)).permute(0, 3, 1, 2)


@pytest.mark.parametrize("form", ["plain.pth", "wrapped.pt", "model.safetensors"])
def test_torchvision_weights_load_however_they_were_saved(tmp_path, scenes, form):
    model = torchvision.models.shufflenet_v2_x0_5(num_classes=3).eval()
    weights, path = model.state_dict(), tmp_path / form
    if form == "wrapped.pt":
        weights = {"epoch": 3, "args": Namespace(lr=1), "state_dict": {f"module.{k}": v for k, v in weights.items()}}
    (safetensors.torch.save_file if form == "model.safetensors" else torch.save)(weights, path)
    source = foreign_source(path, CLASSES, 17, "shufflenet_v2_x0_5", 32, MEAN, STD)
    pixels = scenes.read([0, 30], 32)
    np.testing.assert_allclose(source.logits([pixels], tmp_path), model(normalised(pixels)).detach(), atol=1e-5)


def test_timm_weights_are_exported_with_the_users_pre_processing(source, colours, tmp_path):
    torch.save(source.model.body.state_dict(), tmp_path / "m.pth")
    described = {"arch": "test_resnet", "image_size": 32, "mean": MEAN, "std": STD, "crop": 0.75}
    bundle = export(tmp_path / "m.pth", tmp_path / "out", data=colours, backends=["onnxruntime"], **described)
    assert (bundle.manifest.preprocess.mean, bundle.manifest.preprocess.crop) == (MEAN, 0.75)
    assert {each.label for each in Classifier(bundle).predict(colours / "red")} == {"red"}


def test_classes_in_the_wrong_order_are_refused_with_the_right_one(source, colours, tmp_path):
    torch.save(source.model.body.state_dict(), tmp_path / "m.pth")
    described = {"arch": "test_resnet", "image_size": 32, "mean": MEAN, "std": STD}
    with pytest.raises(CckdError, match="--classes blue,green,red"):
        export(tmp_path / "m.pth", tmp_path / "out", data=colours, classes=["green", "red", "blue"], **described)
    assert not (tmp_path / "out").exists()


def test_pickled_code_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "m.pt").write_bytes(pickle.dumps(Payload(), protocol=2))
    with pytest.raises(CckdError, match=r"m\.pt.*pickled code"):
        foreign_source(tmp_path / "m.pt", CLASSES, 17, "resnet18")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("classes", "described", "cause"),
    [
        (CLASSES[:2], {"arch": "test_resnet"}, r"fc.weight has the shape \(3, "),
        (CLASSES, {"arch": "resnet18"}, r"(?s)timm's resnet18.*torchvision's resnet18"),
        (CLASSES, {}, "Name it with --arch"),
        (CLASSES, {"arch": "test_resnet", "mean": (124, 116, 104)}, "from 0 to 1"),
        (CLASSES, {"arch": "test_resnet", "std": (0.5,)}, "3 values"),
    ],
)
def test_weights_that_do_not_fit_are_explained(source, tmp_path, classes, described, cause):
    torch.save(source.model.body.state_dict(), tmp_path / "m.pth")
    with pytest.raises(CckdError, match=cause):
        foreign_source(tmp_path / "m.pth", classes, 17, **described)


def save_onnx(source, path, opset=17):
    model = torch.nn.Sequential(source.model.body, torch.nn.Softmax(1)).eval()
    torch.onnx.export(model, (torch.zeros(4, 3, 32, 32),), path, opset_version=opset, dynamo=False)
    return path


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("opset", [11, 18])
def test_an_onnx_classifier_gives_every_format_but_tflite(source, scenes, colours, tmp_path, opset):
    bundle = export(save_onnx(source, tmp_path / "m.onnx", opset), tmp_path / "out", data=colours, mean=MEAN, std=STD)
    assert {each.backend for each in bundle.manifest.variants} == {"onnxruntime", "openvino", "tensorrt"}
    pixels = scenes.read(range(10), 32)
    for backend in ("onnxruntime", "openvino"):
        logits = Classifier(bundle, backend, "fp32").logits(pixels)
        np.testing.assert_allclose(logits, source.logits([pixels], tmp_path), atol=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_onnx_classifier_gives_what_it_can_of_a_profile(source, colours, tmp_path):
    model = save_onnx(source, tmp_path / "m.onnx")
    bundle = export(model, tmp_path / "out", data=colours, mean=MEAN, std=STD, profile="raspberry-pi-5")
    backends = {each.backend for each in bundle.manifest.variants}
    assert "onnxruntime" in backends
    assert "tflite" not in backends


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_onnx_file_without_its_weights_names_them(source, tmp_path):
    path = save_onnx(source, tmp_path / "m.onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="m.onnx.data")
    (tmp_path / "m.onnx.data").unlink()
    with pytest.raises(CckdError, match=r"m\.onnx\.data"):
        foreign_source(path, CLASSES, 17)


def test_an_unknown_tag_of_weights_is_named(tmp_path):
    torch.save({"weight": torch.zeros(1)}, tmp_path / "weights.pth")
    with pytest.raises(CckdError, match=r"Unknown weights 'resnet18\.typo'"):
        load_foreign_weights(tmp_path / "weights.pth", "resnet18.typo", 2)
