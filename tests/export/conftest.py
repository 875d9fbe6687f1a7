import pytest
import torch

from cckd.distill.device import CPU_FP32
from cckd.distill.network import Network, create_network
from cckd.export.calibration import Calibration
from cckd.export.settings import Export
from cckd.export.source import FloatModel, Source
from cckd.export.writer import write_bundle
from cckd.runtime.bundle import Bundle
from cckd.runtime.preprocess import Preprocess

PREPROCESS = Preprocess.rgb(32, mean=(0.2, 0.5, 0.4), std=(0.5, 0.2, 0.3))


@pytest.fixture(scope="session")
def train(scenes):
    """A function that fits a small timm network to the colours, and leaves it in train mode."""

    def fit(arch):
        torch.manual_seed(0)
        network = Network(create_network(arch, 3, 32).body, arch, PREPROCESS)
        optimizer = torch.optim.Adam(network.parameters(), 3e-3)
        images, labels = CPU_FP32.images(scenes.read(scenes.train, 32)), torch.from_numpy(scenes.labels[scenes.train])
        for _ in range(60):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(images), labels).backward()
            optimizer.step()
        return Source(arch, scenes.classes, PREPROCESS, network, "0" * 64)

    return fit


@pytest.fixture(scope="session")
def source(train):
    return train("test_resnet")


@pytest.fixture(scope="session")
def calibration(scenes):
    return Calibration(scenes, 32, 24, seed=0)


@pytest.fixture(scope="session")
def plain(source, calibration):
    return FloatModel(source.model, calibration, 17)


@pytest.fixture(scope="session")
def bundle(source, scenes, tmp_path_factory):
    """Every format of one network, from the real converters."""
    out = tmp_path_factory.mktemp("export") / "bundle"
    write_bundle(source, scenes, Export(), out)
    return Bundle(out)
