import pytest

from cckd.runtime import UnavailableError
from cckd.runtime.files import atomic_path, write_atomic
from cckd.runtime.lazy import require


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail_half_way():
        with atomic_path(tmp_path / "a") as scratch:
            scratch.write_text("ne")
            raise OSError("disk full")

    write_atomic(tmp_path / "a", "old")
    with pytest.raises(OSError, match="disk full"):
        fail_half_way()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(UnavailableError, match=r'pip install "\.\[train\]"'):
        require("absent_library", "train")
