"""What a kit holds beside its models: the program, the images and the instructions."""

import logging
import shlex
from pathlib import Path

from ... import profiles, runtime
from ...profiles import Profile, trtexec_command
from ...runtime.dataset import Sample, class_indices, held_out, read_dataset, write_dataset
from ...runtime.files import StrPath
from ...runtime.manifest import Manifest
from . import launcher
from .archive import Contents, KitIndex, plain_name
from .target import Target, download_wheels, requirements

log = logging.getLogger(__name__)

DATA = "data/test.csv"

BENCHMARK_SCRIPT = '''\
"""Benchmark the kit's bundle on this board. It takes the options of `cckd benchmark`."""

import runpy
import sys
from pathlib import Path

sys.argv.insert(1, "benchmark")
runpy.run_path(str(Path(__file__).resolve().parents[1] / "run.py"), run_name="__main__")
'''
README = """\
A cckd kit for {profile}. It needs Python 3.8 or later.

python3 run.py                  measure every variant
python3 run.py predict PATH...  label images
python3 run.py check{data:<12}fail if a variant has lost accuracy
python3 run.py doctor           show what this board has and lacks
"""
PROBE_README = """\
The candidates of `cckd fit`, untrained, for {profile}. It needs Python 3.8 or later.

python3 run.py    time them, and write probe-times.json for `cckd fit --probes`
"""
_TRTEXEC_README = """\
A cckd kit for {profile} on JetPack 4, whose Python is too old for cckd.

sh run.sh    build and time an engine for each graph with trtexec

A graph takes pixel values from 0 to 255 as float32, 1 x {channels} x {size} x {size}, and gives one logit a class.
bundle/manifest.json has the class names, the bands with any scaling, and the resize rule.
"""


def images(data: StrPath, manifest: Manifest, scratch: Path) -> Contents:
    """Lay out the held-out images under plain names. The labels are in the list, so no name needs to carry one."""
    samples = held_out(read_dataset(data))
    class_indices(samples, manifest.classes)
    contents: Contents = {DATA: scratch / "test.csv"}
    listed = []
    for number, sample in enumerate(samples):
        name = f"images/{number:05}-{plain_name(Path(sample.path).name)[-100:]}"
        contents[f"data/{name}"] = Path(sample.path)
        listed.append(Sample(name, sample.label, "test"))
    write_dataset(scratch / "test.csv", listed)
    return contents


def program(index: KitIndex, target: Target, scratch: Path, rasters: bool = False) -> Contents:
    """Gather the board's code from wherever cckd is installed, with its launcher and libraries."""
    lines = requirements((name.partition("/")[0] for name in index.variants), rasters)
    contents: Contents = {
        "run.py": Path(launcher.__file__),
        "requirements.txt": "\n".join(lines) + "\n",
    }
    for name, package in (("profiles", profiles), ("runtime", runtime)):
        folder = Path(package.__path__[0])
        files = sorted(path for pattern in ("*.py", "*.toml") for path in folder.rglob(pattern))
        contents |= {f"cckd/{name}/{path.relative_to(folder).as_posix()}": path for path in files}
    if index.wheels:
        log.info("Fetching wheels for Python %s on %s", target.python, target.machine)
        contents |= {f"wheels/{path.name}": path for path in download_wheels(lines, target, scratch / "wheels")}
    return contents


def trtexec_script(manifest: Manifest, profile: Profile) -> Contents:
    """Return the files that build and time each graph on JetPack 4."""
    size, channels = manifest.preprocess.size, manifest.preprocess.channels
    script = ["#!/bin/sh", "set -e", 'cd "$(dirname "$0")/bundle"']
    for variant in manifest.variants:
        words = shlex.split(trtexec_command(size, variant.precision, channels))
        script.append(shlex.join(f"--onnx={variant.file}" if word.startswith("--onnx=") else word for word in words))
    readme = _TRTEXEC_README.format(profile=profile.name, size=size, channels=channels)
    return {"README.txt": readme, "run.sh": "\n".join(script) + "\n"}
