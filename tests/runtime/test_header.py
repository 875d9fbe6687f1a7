import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cckd.runtime import ImageError
from cckd.runtime.bands import Layout
from cckd.runtime.header import read_header
from cckd.runtime.preprocess import Preprocess, load_image
from tests.rasters import settings_for

codecs, tifffile = pytest.importorskip("imagecodecs"), pytest.importorskip("tifffile")
WRITERS = {
    "TIFF": lambda path, values: tifffile.imwrite(path, values, metadata=None),
    "PNG": lambda path, values: path.write_bytes(codecs.png_encode(values)),
    "JPEG2000": lambda path, values: path.write_bytes(codecs.jpeg2k_encode(values)),
}
FORMATS, TYPES = st.sampled_from(sorted(WRITERS)), st.sampled_from(["uint8", "uint16"])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("header") / "image"


@given(FORMATS, TYPES, st.integers(5, 70), st.integers(5, 70), st.sampled_from([(), (3,)]))
def test_a_header_says_what_was_written(path, name, dtype, height, width, bands):
    WRITERS[name](path, np.zeros((height, width, *bands), dtype))
    assert read_header(path) == (name, width, height, Layout(max(bands, default=1), dtype))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=300)
@given(st.sampled_from(["PNG", "TIFF"]), TYPES, st.dictionaries(st.integers(0, 200), st.integers(0, 255), max_size=4))
def test_a_garbled_header_gives_an_input_or_an_error_that_names_the_file(path, name, dtype, changes):
    values = np.random.default_rng(0).integers(0, 255, (9, 9, 3)).astype(dtype)
    WRITERS[name](path, values)
    path.write_bytes(bytes(changes.get(at, byte) for at, byte in enumerate(path.read_bytes())))
    try:
        result = load_image(path, Preprocess.rgb(32) if dtype == "uint8" else settings_for(values, (1, 2, 3))).shape
    except ImageError as error:
        result = str(error).partition(": ")[0]
    assert result in ((32, 32, 3), str(path))
