"""Kill commands at random moments, repeat each, and compare the result with an unbroken run's.

python scripts/prove_resume.py [--kills 50] [--seed 0] [--command NAME]... [--signal INT]
"""

import hashlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import click
import numpy as np
import rasterio
import safetensors.numpy

from cckd.pipeline.synthetic import generate_scenes

_TINY = [
    *("../data", "--out", "out", "--no-pretrained", "--backend", "onnxruntime", "--budget", "100"),
    *("--teacher", "test_resnet", "--teacher-image-size", "40", "--teacher-epochs", "8"),
    *("--student", "test_resnet,blocks=1-1-1", "--epochs", "8"),
]
# Each runs in a folder of its own, beside the data, the raster and the unbroken run's folder.
_COMMANDS = {
    "run": [*_TINY, "--image-size", "32"],
    "export": ["out", "--calibration-images", "16"],
    "compare": [*_TINY, "--image-size", "32", "--methods", "none,cckd+kd", "--seeds", "2"],
    "fit": [*_TINY, "--sizes", "32,64", "--max-size-mb", "10"],
    "map": ["../run/out", "../scene.tif", "--out", "out/map.tif", "--precision", "fp32", "--geojson", "out/map.json"],
}
# The keys of a JSON file that do not depend on the clock.
_STABLE = {"accuracy", "agreement", "classes", "coordinates", "epochs", "method", "seed", "sha256", "winner"}

type Contents = dict[str, object]


@click.command(help=__doc__)
@click.option("--kills", type=click.IntRange(min=1), default=50, show_default=True, help="In all, shared in turn.")
@click.option("--seed", default=0, show_default=True)
@click.option("--command", "names", type=click.Choice(list(_COMMANDS)), multiple=True, help="[default: all]")
@click.option("--signal", "sent", type=click.Choice(["KILL", "INT"]), default="KILL", help="INT is Ctrl-C.")
def main(kills: int, seed: int, names: Sequence[str], sent: str) -> None:
    root, moments, failures = Path(tempfile.mkdtemp(prefix="cckd-")), random.Random(seed), 0
    make_inputs(root)
    turns = list(islice(cycle(names or _COMMANDS), kills))
    needed = {*turns, *(["run"] if {"export", "map"} & set(turns) else [])}
    seconds = {name: finish(name, fresh(root / name, name)) for name in _COMMANDS if name in needed}
    for number, name in enumerate(turns, 1):
        folder, whole, moment = root / f"kill-{number}", contents(root / name), seconds[name] * moments.random()
        before = contents(fresh(folder, name))
        while (status := kill(name, fresh(folder, name), moment, signal.Signals[f"SIG{sent}"])) == 0:
            moment *= 0.9  # It had already finished.
        problems = [] if status in (130, -signal.SIGINT, -signal.SIGKILL) else [f"it ended with status {status}"]
        problems += half_written(contents(folder), before, whole)
        finish(name, folder)
        repeated = contents(folder)
        problems += [f"{file} differs" for file in sorted(whole | repeated) if whole.get(file) != repeated.get(file)]
        verdict = f"FAILED in {folder}: {'; '.join(problems)}" if problems else "same result"
        click.echo(f"{number:3} {name:8} at {moment:5.1f} of {seconds[name]:5.1f} s: {verdict}")
        failures += bool(problems)
        if not problems:
            shutil.rmtree(folder)
    if failures:
        raise click.ClickException(f"{failures} of {kills} kills changed the result.")
    shutil.rmtree(root)


def make_inputs(root: Path) -> None:
    generate_scenes(root / "data", per_class=16)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)}
    with rasterio.open(root / "scene.tif", "w", "GTiff", 1024, 1024, 3, dtype="uint8", **place) as file:
        file.write(np.random.default_rng(0).integers(0, 256, (3, 32, 32), np.uint8).repeat(32, 1).repeat(32, 2))


def fresh(folder: Path, name: str) -> Path:
    """Make the folder as the command first finds it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if name == "export":
        shutil.copytree(folder.parent / "run/out", folder / "out")
    return folder


@contextmanager
def started(name: str, folder: Path) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """Start a command and yield it with its first line, so that no kill is spent on imports."""
    command = [str(Path(sys.executable).with_name("cckd")), name, *_COMMANDS[name]]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0
    ) as process:
        assert process.stdout
        try:
            yield process, process.stdout.readline()
        finally:
            process.kill()  # In a group of its own, it would outlive this script's Ctrl-C.


def finish(name: str, folder: Path) -> float:
    """Run a command to its end, and return the seconds that it worked."""
    with started(name, folder) as (process, first):
        began = time.monotonic()
        rest = process.communicate()[0]
    if process.returncode:
        raise click.ClickException(f"cckd {name} failed in {folder}:\n{first}{rest}")
    return time.monotonic() - began


def kill(name: str, folder: Path, after_seconds: float, sent: signal.Signals) -> int:
    """Signal a command and its children, and return its exit status."""
    with started(name, folder) as (process, _):
        try:
            process.communicate(timeout=after_seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, sent)
            process.communicate()
    return process.returncode


def half_written(left: Contents, before: Contents, whole: Contents) -> Iterator[str]:
    """Name each visible file that cannot be read, or whose bytes are neither the old nor the final ones."""
    for file, found in left.items():
        altered = isinstance(found, bytes) and file in whole and found not in (before.get(file), whole[file])
        if "/." not in file and (isinstance(found, Exception) or altered):
            yield f"{file} was left half-written"


def contents(folder: Path) -> Contents:
    """Read every file but the locks. One that cannot be read gives its error."""
    found: Contents = {}
    for path in folder.rglob("*"):
        if path.is_file() and not path.name.endswith(".lock"):
            try:
                value = timeless(path)
            except (ValueError, safetensors.SafetensorError) as error:
                value = error
            found[path.relative_to(folder).as_posix()] = value
    return found


def timeless(path: Path) -> object:
    """Return a file's content without what depends on the clock, or else its digest."""
    match path.suffix:
        case ".safetensors" | ".answers":
            return {name: value.tobytes() for name, value in safetensors.numpy.load_file(path).items()}
        case ".json":
            return sorted(stable_values(json.loads(path.read_bytes())))
        case ".toml":
            return tomllib.loads(path.read_text(encoding="utf-8"))
        case ".html":
            return path.read_bytes().rindex(b"</html>") > 0
        case _:
            return hashlib.sha256(path.read_bytes()).digest()


def stable_values(value: Any, above: str = "") -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from stable_values(each, above)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from [f"{above}{key}={each}"] if key in _STABLE else stable_values(each, f"{above}{key}.")


if __name__ == "__main__":
    main()
