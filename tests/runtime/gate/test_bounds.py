import pytest

from cckd.runtime import CckdError
from cckd.runtime.gate.bounds import Limits, load_bounds


def test_flags_beat_a_variants_table_which_beats_the_top_of_the_file(tmp_path):
    path = tmp_path / "bounds.toml"
    path.write_text(
        'max_drop = 1\nmin_accuracy = 90\nmax_size_mb = 50\n[variants."tflite/int8"]\nmax_drop = 2\nmax_size_mb = 12'
    )
    bounds = load_bounds(path)
    assert bounds.limits("tflite/int8", Limits(max_drop=0)) == Limits(max_drop=0, min_accuracy=90, max_size_mb=12)
    assert bounds.limits("tflite/fp32", Limits()) == Limits(max_drop=1, min_accuracy=90, max_size_mb=50)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max_dorp = 1", "max_dorp"),
        ("", "no bounds"),
        ("max_drop = nan", "finite"),
        ("max_drop = -1", "0 or more"),
        ("min_accuracy = 0.9", "percentage"),
        ('[variants."onnx/int8"]', "onnx/int8"),
        ('[variants."tflite/int8"]\nsize = 3', "unknown key 'variants.tflite/int8.size'; choose from max_drop"),
        (
            '[variants."tflite/fp32"]\nmax_drop = 1\n[variants."tflite/int8"]\nmax_drop = "1"',
            'variants.tflite/int8.max_drop must be a number, not the text "1"',
        ),
    ],
)
def test_a_bound_that_would_be_ignored_or_misread_is_an_error(tmp_path, text, cause):
    (tmp_path / "bounds.toml").write_text(text)
    with pytest.raises(CckdError, match=f"bounds.toml.*{cause}"):
        load_bounds(tmp_path / "bounds.toml")
