import json

import pytest
import safetensors.torch
import torch
from torch.nn.modules.module import register_module_parameter_registration_hook

from cckd.distill.checkpoint import Card, Checkpoint, load_checkpoint
from cckd.distill.network import create_network
from cckd.runtime import CckdError


@pytest.fixture
def forge(tmp_path):
    """A function that saves a sound checkpoint with some fields of its card replaced."""
    path, network = tmp_path / "model.safetensors", create_network("test_resnet", 2, 32)
    facts = {"pretrained": True, "method": "none", "data_key": "", "history": [], "seconds": 0}
    card = Card(arch="test_resnet", classes=["a", "b"], preprocess=network.preprocess, **facts)
    Checkpoint(network, card, torch.zeros(1)).save(path)
    with safetensors.safe_open(path, "pt") as file:
        tensors, fields = {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata()["cckd"]  # noqa: SIM118

    def save(without=None, **changes):
        kept = {name: value for name, value in tensors.items() if name != without}
        safetensors.torch.save_file(kept, path, {"cckd": json.dumps(json.loads(fields) | changes)})
        return path

    return save


@pytest.mark.parametrize("arch", ["local-dir:{}", "hf-hub:a/b", "hf_hub:a/b", "{}", "test_resnet.a:{}", "resnet18./.."])
def test_an_architecture_cannot_name_a_folder_or_a_repository(forge, tmp_path, monkeypatch, arch):
    monkeypatch.setattr("timm.create_model", lambda *_, **__: pytest.fail("timm was asked to resolve the name"))
    with pytest.raises(CckdError, match=r"Unknown (architecture|weights)"):
        load_checkpoint(forge(arch=arch.format(tmp_path)))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"classes": list(map(str, range(10_001)))}, "1 to 10,000 classes"),
        ({"classes": ["a", "b", "c"]}, "do not fit"),
        ({"without": "cckd.seen"}, "damaged"),
    ],
)
def test_a_checkpoint_that_contradicts_itself_is_named(forge, changes, cause):
    with pytest.raises(CckdError, match=rf"model\.safetensors.*{cause}"):
        load_checkpoint(forge(**changes))


def test_an_architecture_that_the_weights_do_not_fit_takes_no_memory(forge):
    path, devices = forge(arch="resnet18"), set()
    with (
        register_module_parameter_registration_hook(lambda _, __, value: devices.add(value.device.type)),
        pytest.raises(CckdError, match=r"do not fit resnet18: conv1\.weight is missing"),
    ):
        load_checkpoint(path)
    assert devices == {"meta"}
