"""Every format, from a network that does not take three channels."""

import numpy as np
import pytest
import torch

from cckd.distill.network import create_network, predict_logits
from cckd.distill.scaling import select_bands
from cckd.distill.scenes import Scenes
from cckd.export.calibration import Calibration
from cckd.export.formats import exporter_class
from cckd.export.repair.graph import Graph
from cckd.export.source import FloatModel
from cckd.profiles import BACKENDS, load_profile
from cckd.runtime.backends import open_backend
from cckd.runtime.dataset import read_dataset
from cckd.runtime.preprocess import Preprocess
from tests.rasters import write_band_classes


# With 32 bands at 32 px, an input's shape does not tell its layout.
@pytest.fixture(scope="module", params=[1, 32])
def model(request, tmp_path_factory):
    samples = read_dataset(data := write_band_classes(tmp_path_factory.mktemp("data"), 4, count=32))
    selection = select_bands([each.path for each in samples], range(33 - request.param, 33))
    with Scenes(samples, [Preprocess.rgb(32)], data, None, 0.25, seed=0, selection=selection) as scenes:
        torch.manual_seed(0)
        network = create_network("test_resnet", 3, 32, bands=scenes.bands).eval()
        calibration = Calibration(scenes, 32, 9, seed=0)
        yield FloatModel(Graph(network, 32, calibration.channels), calibration, 17)


@pytest.mark.parametrize("backend", BACKENDS)
def test_files_give_the_networks_logits(model, backend, tmp_path):
    images = next(model.calibration.batches(9))
    expected, exporter = predict_logits(model.model, [images]), exporter_class(backend)(model, None)
    exporter.write_float(tmp_path / f"fp32{exporter.suffix}", "fp32")
    exporter.write_int8(tmp_path / f"int8{exporter.suffix}", "minmax")
    for precision, share in (("fp32", 1e-4), ("int8", 0.1)):
        path = tmp_path / f"{precision}{exporter.suffix}"
        with open_backend(exporter.scored_in, path, precision, load_profile("cpu")) as opened:
            np.testing.assert_allclose(opened.run(images), expected, atol=share * np.abs(expected).max())
