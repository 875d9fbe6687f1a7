import numpy as np
import pytest

from cckd.export.plan import plan_export
from cckd.export.probes import write_index, write_probes
from cckd.export.settings import Export
from cckd.runtime import probing
from cckd.runtime.backends import open_backend
from cckd.runtime.board import resolve_profile
from cckd.runtime.errors import CckdError

ARCH = "test_resnet,blocks=1-1"


def write(folder, variants, max_latency_ms=None):
    files = write_probes(folder, ARCH, [32, 64], variants, plan_export(Export()), classes=3)
    write_index(folder, files, max_latency_ms=max_latency_ms)
    return files


def test_resized_copies_run_in_their_runtimes(tmp_path):
    write(tmp_path, ["onnxruntime/int8", "openvino/fp16"])
    assert [each.latency_ms > 0 for each in probing.probe(tmp_path).files] == [True] * 4


def test_a_resized_tflite_file_answers_as_one_converted_at_that_size(tmp_path):
    arch, plan = "resnet10t,blocks=1", plan_export(Export())
    resized = write_probes(tmp_path / "a", arch, [32, 64], ["tflite/fp32"], plan, classes=3)[1]
    (direct,) = write_probes(tmp_path / "b", arch, [64], ["onnxruntime/fp32"], plan, classes=3)
    assert resized.bytes != (tmp_path / "a" / resized.file).stat().st_size, "it was converted again"
    image, answers = np.random.default_rng(0).integers(0, 256, (1, 64, 64, 3), np.uint8), []
    for folder, each in (("a", resized), ("b", direct)):
        with open_backend(each.backend, tmp_path / folder / each.file, "fp32", resolve_profile(None)) as model:
            answers.append(model.run(image))
    np.testing.assert_allclose(*answers, rtol=1e-4)


def test_sizes_above_one_that_is_too_slow_are_skipped(tmp_path):
    write(tmp_path, ["onnxruntime/fp32"], max_latency_ms=1e-6)
    assert [each.latency_ms is None for each in probing.probe(tmp_path).files] == [False, True]


def test_a_file_that_cannot_run_has_no_time_and_none_at_all_is_an_error(tmp_path):
    small, large = write(tmp_path, ["onnxruntime/fp32"])
    (tmp_path / small.file).write_text("damaged")
    assert [each.latency_ms is None for each in probing.probe(tmp_path).files] == [True, False]
    (tmp_path / large.file).unlink()
    with pytest.raises(CckdError, match="No probe"):
        probing.probe(tmp_path)
