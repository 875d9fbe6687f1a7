import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.fixtures import write_bundle, write_colours

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd, libraries=True):
    """Run without `site`, which hides an editable install of cckd."""
    environment = {**os.environ, "PYTHONPATH": sysconfig.get_path("purelib") if libraries else ""}
    return subprocess.run([sys.executable, "-S", *arguments], cwd=cwd, env=environment, capture_output=True, text=True)


def test_it_runs_uninstalled_from_any_folder(tmp_path):
    for folder in ("runtime", "profiles"):
        shutil.copytree(ROOT / folder, tmp_path / "a copy" / folder)
    shutil.copytree(ROOT / "scripts", tmp_path / "a copy/scripts")
    write_bundle(tmp_path / "bundle")
    write_colours(tmp_path / "data", per_class=2)
    options = ["bundle", "--data", "data", "--precision", "fp32", "--quick", "--seconds", "0.01", "--json", "out.json"]
    done = python("a copy/scripts/benchmark_device.py", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "out.json").read_text())["variants"][0]["accuracy"] == 100


def test_missing_libraries_come_with_their_install_command(tmp_path):
    done = python(ROOT / "scripts/benchmark_device.py", "bundle", cwd=tmp_path, libraries=False)
    assert done.returncode == 2
    assert "pip install click msgspec numpy pillow tabulate" in done.stderr


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    write_bundle(tmp_path / "bundle")
    (tmp_path / "mine.py").write_text(
        "from cckd.runtime.benchmarking import benchmark\n"
        "print(benchmark('bundle', precision='fp32', quick=True, seconds=0.01).variants[0].status)"
    )
    assert subprocess.check_output([sys.executable, "mine.py"], cwd=tmp_path, text=True) == "ok\n"
