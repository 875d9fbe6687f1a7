import logging

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _restore_logging():
    """The CLI points cckd's log at the standard error of the moment, which a test then closes."""
    yield
    logger = logging.getLogger("cckd")
    logger.handlers, logger.propagate = [], True
