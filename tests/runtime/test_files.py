import os
import subprocess
import sys

import pytest

from cckd.runtime import CckdError, UnavailableError
from cckd.runtime.files import atomic_path, check_outputs, read_json, write_atomic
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


def test_what_a_killed_writer_left_goes_with_the_next_write(tmp_path):
    script = (
        "import os, sys\nfrom cckd.runtime.files import atomic_path\n"
        "with atomic_path(sys.argv[1]) as scratch:\n scratch.write_text('ne'); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a[1]"], check=False)
    assert [path.suffix for path in tmp_path.iterdir()] == [".partial"]
    with atomic_path(tmp_path / "a[1].b") as unrelated:
        unrelated.write_text("other")
        write_atomic(tmp_path / "a[1]", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a[1]": "new", "a[1].b": "other"}


def test_two_writers_of_one_file_both_succeed_and_leave_a_whole_one(tmp_path):
    with atomic_path(tmp_path / "a") as scratch, scratch.open("w") as slow:
        slow.write("sl")
        write_atomic(tmp_path / "a", "fast")
        slow.write("ow")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "fast")]


def test_a_pipe_or_device_is_never_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(CckdError, match="not a file"):
        write_atomic(tmp_path / "pipe", "text")
    with pytest.raises(CckdError, match="not a file"):
        check_outputs([tmp_path / "pipe"], [])
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("text", ["", '{"format": 1', '{"format": 1, "a": ' + "[" * 10**6], ids=len)
def test_damaged_or_endlessly_nested_json_is_named(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(CckdError, match=r"a\.json: it is damaged"):
        read_json(tmp_path / "a.json", dict, 1)


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(UnavailableError, match=r'pip install "\.\[train\]"'):
        require("absent_library", "train")
