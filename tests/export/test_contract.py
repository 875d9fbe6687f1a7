"""One contract for every backend, on files from the real exporters. TensorRT's GPU alone is a fake."""

import numpy as np
import pytest

from cckd.distill.network import predict_logits
from cckd.export.formats import exporter_class
from cckd.profiles import BACKENDS, load_profile
from cckd.runtime import CckdError, Classifier
from cckd.runtime.backends import open_backend
from tests.runtime.backends import fake_tensorrt

CPU = load_profile("cpu")
VARIANTS = [(backend, precision) for backend in BACKENDS for precision in exporter_class(backend).precisions]
pytestmark = pytest.mark.parametrize(("backend", "precision"), VARIANTS)


@pytest.fixture(autouse=True)
def _gpu(monkeypatch, tmp_path):
    fake_tensorrt.install(monkeypatch, list(fake_tensorrt.VERSIONS)[-1], tmp_path)


@pytest.fixture
def images(scenes):
    """Test images that no flip or transposition leaves alone."""
    pixels = scenes.read(scenes.test[::3], 32)
    pixels[:, :6, :14] //= 2
    return pixels


@pytest.fixture
def model(bundle, backend, precision):
    with bundle.open(bundle.choose(CPU, backend, precision), CPU) as opened:
        yield opened


def test_logits_are_those_of_pytorch_in_eval_mode(model, source, images, precision):
    expected, logits = predict_logits(source.model, [images]), model.run(images)
    assert logits.dtype == np.float32
    np.testing.assert_allclose(logits, expected, atol={"fp32": 1e-4, "fp16": 0.05, "int8": 0.5}[precision])
    assert model.info.version
    assert model.info.precision in (precision, "fp32")


def test_the_batch_size_changes_nothing_and_results_are_not_reused(model, images):
    whole = model.run(images)
    pieces = [model.run(part) for part in (images[:1], images[1:4], images[4:])]
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-2 if model.options.precision == "fp16" else 1e-4)


def test_a_wrong_batch_is_refused(model, images):
    for wrong in (images.astype(np.float32), images[:, :16], images.transpose(0, 3, 1, 2), images[:0]):
        with pytest.raises(CckdError, match="takes a batch of uint8 images"):
            model.run(wrong)
    model.close()


def test_files_get_their_labels(bundle, colours, backend, precision):
    with Classifier(bundle, backend, precision) as classifier:
        predictions = classifier.predict([colours, colours])
    assert len(predictions) == 120
    assert all(f"/{each.label}/" in each.path for each in predictions)


def test_a_file_that_is_no_model_is_named(bundle, tmp_path, backend, precision):
    path = tmp_path / bundle.choose(CPU, backend, precision).file.rpartition("/")[2]
    path.write_text("not a model")
    with pytest.raises(CckdError, match=f"model.{precision}"):
        open_backend(backend, path, precision, CPU)
