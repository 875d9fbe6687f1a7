import logging

import pytest
from hypothesis import settings

from cckd.runtime.dataset import read_dataset
from cckd.runtime.preprocess import Preprocess
from tests.fixtures import write_colours

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _restore_logging():
    """The CLI points cckd's log at the standard error of the moment, which a test then closes."""
    yield
    logger = logging.getLogger("cckd")
    logger.handlers, logger.propagate = [], True


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """Three classes of 20 small images. Tests must not change them."""
    return write_colours(tmp_path_factory.mktemp("data") / "colours", per_class=20, size=48)


@pytest.fixture(scope="session")
def scenes(colours):
    """Those images, decoded at 32 and 48 px: 27 to train on, 9 to validate and 24 to test."""
    from cckd.distill.scenes import Scenes

    with Scenes(read_dataset(colours), map(Preprocess.rgb, (32, 48)), colours, 0.6, 0.25, seed=0) as prepared:
        yield prepared
