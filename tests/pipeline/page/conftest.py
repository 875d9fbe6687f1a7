import shutil

import pytest
from PIL import Image

from tests.fixtures import colour_pixels, write_colours
from tests.pipeline.page.reading import CLASSES, MISLABELLED
from tests.pipeline.small import SMALL, cckd


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Three classes with awkward names. One test image of the first really shows the second."""
    folder = tmp_path_factory.mktemp("page") / "data"
    write_colours(folder / "train", 40, CLASSES, 40)
    for channel, name in enumerate(CLASSES):
        (folder / "test" / name).mkdir(parents=True)
        for seed in range(100, 110):
            Image.fromarray(colour_pixels(channel, seed, 40)).save(folder / "test" / name / f"{seed}.png")
    Image.fromarray(colour_pixels(1, 200, 40)).save(folder / "test" / CLASSES[0] / MISLABELLED)
    return folder


@pytest.fixture(scope="session")
def finished(data):
    """A run that tests must not change."""
    cckd("run", data, "--out", data.parent / "run", *SMALL)
    return data.parent / "run"


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")
