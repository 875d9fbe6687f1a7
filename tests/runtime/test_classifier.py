import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from cckd.runtime import CckdError, Classifier, ImageError
from cckd.runtime.cli import main
from tests.fixtures import COLOURS, colour_graph, colour_pixels, write_bundle, write_colours


@pytest.fixture
def bundle(tmp_path):
    return write_bundle(tmp_path / "bundle")


@pytest.mark.parametrize("per_class", [1, 5, 40])
@pytest.mark.parametrize("threads", [1, 3])
def test_files_get_their_labels_in_order(tmp_path, bundle, per_class, threads):
    paths = sorted(write_colours(tmp_path / "data", per_class).rglob("*.png"), key=lambda path: path.name)
    with Classifier(bundle, threads=threads) as classifier:
        found = [(each.path, each.label) for each in classifier.predict(paths)]
    assert found == [(str(path), path.parent.name) for path in paths]


def test_arrays_and_pillow_images_are_taken_singly_or_in_batches(bundle):
    classifier, arrays = Classifier(bundle), [colour_pixels(channel, 0) for channel in range(3)]
    for images in (arrays, np.stack(arrays), map(Image.fromarray, arrays)):
        assert [each.label for each in classifier.predict(images)] == COLOURS
    assert classifier.predict([]) == []
    (only,) = classifier.predict(np.full((16, 16, 3), (0, 20, 0), np.uint8))
    assert only == (None, "green", pytest.approx(np.e / (np.e + 2)))


def test_threads_can_share_a_classifier(bundle):
    classifier = Classifier(bundle, threads=2)
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda channel: classifier.predict([colour_pixels(channel, 0)] * 100), range(3))
    assert [{each.label for each in result} for result in results] == [{name} for name in COLOURS]


def test_a_fixed_batch_scores_exactly_the_images_given(tmp_path):
    bundle = write_bundle(tmp_path, {"onnxruntime/fp32": colour_graph(batch=4)})
    logits = Classifier(bundle, threads=1).logits([colour_pixels(index % 3, index) for index in range(10)])
    assert logits.argmax(1).tolist() == [index % 3 for index in range(10)]


def test_a_stream_reads_only_a_little_ahead(bundle):
    images = iter([colour_pixels(0, 0)] * 5000)
    next(Classifier(bundle, threads=2).stream(images))
    assert len(list(images)) > 4800


def test_predict_finishes_the_good_files_and_names_the_bad(tmp_path, bundle):
    data = write_colours(tmp_path / "data", 2)
    (data / "green" / "empty.png").touch()
    result = CliRunner().invoke(main, ["predict", str(bundle), str(data), "gone.jpg"])
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.exit_code == 2
    assert [line["label"] for line in lines] == [Path(line["path"]).parent.name for line in lines]
    assert len(lines) == 6
    assert "empty.png: the file is empty" in result.stderr
    assert "gone.jpg" in result.stderr
    with pytest.raises(ImageError, match=r"empty\.png"):
        Classifier(bundle).predict(data)


def test_nan_is_never_a_label(tmp_path):
    bundle = write_bundle(tmp_path, {"onnxruntime/fp32": colour_graph(np.full((3, 3), np.nan))})
    with pytest.raises(CckdError, match="NaN"):
        Classifier(bundle).predict(colour_pixels(0, 0))


def test_the_runtime_loads_no_training_library_and_sends_no_usage_data(tmp_path, bundle):
    data = write_colours(tmp_path / "data", 1)
    script = (
        "import os, sys; from cckd.runtime import Classifier; Classifier(sys.argv[1]).predict(sys.argv[2]);"
        "print(sorted({'torch', 'onnx', 'timm'} & set(sys.modules)), os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    output = subprocess.run([sys.executable, "-c", script, bundle, data], capture_output=True, text=True, env={})
    assert output.stdout == "[] 1\n", output.stderr


def test_encoded_bytes_are_refused_by_name(tmp_path):
    with pytest.raises(CckdError, match="not bytes"):
        Classifier(write_bundle(tmp_path / "b")).predict(b"\xff\xd8")


def test_names_are_printed_as_utf8_whatever_the_locale(tmp_path):
    classes = ["森林", "河流", "农田"]
    bundle, data = write_bundle(tmp_path / "b", classes=classes), write_colours(tmp_path / "d", 1, classes)
    command = [sys.executable, "-m", "cckd.runtime", "predict", bundle, data / "河流"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert json.loads(output)["label"] == "河流"
