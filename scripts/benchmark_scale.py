"""Time the commands, and their Python functions, on generated images: a usual set, and two that are ten times as large.

The networks are tiny and train for one epoch, so that what shows is the cost of everything around them.

python scripts/benchmark_scale.py [--case NAME]... [--way cli|python]...
"""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from peers import run_process
from PIL import Image

from cckd.runtime.table import table


class Case(NamedTuple):
    images: int
    classes: int
    side: int


class Step(NamedTuple):
    package: str
    function: str
    arguments: list[str]
    options: dict[str, object] = {}  # noqa: RUF012


_CASES = {"usual": Case(2800, 30, 250), "many": Case(28_000, 300, 250), "large": Case(280, 7, 2500)}
_TINY = {"out": "out/run", "config": "tiny.toml"}
_SETTINGS = """
teacher = { arch = "test_resnet", pretrained = false, image_size = 48, epochs = 1 }
student = { arch = "test_resnet,blocks=1-1-1", pretrained = false, image_size = 32, epochs = 1 }
export = { backends = ["onnxruntime"], budget = 100 }
"""
_STEPS = {
    "teacher": Step("pipeline", "teacher", ["data"], {**_TINY}),
    "distill": Step("pipeline", "distill", ["out/run"]),
    "export": Step("pipeline", "export", ["out/run"]),
    "report": Step("pipeline", "write_report", ["out/run"]),
    "compare": Step("pipeline", "compare", ["data"], {**_TINY, "out": "out/compare", "methods": ["kd"], "seeds": 1}),
    "fit": Step(
        "pipeline",
        "fit",
        ["data"],
        {**_TINY, "out": "out/fit", "student": "test_resnet,blocks=1-1-1", "image_size": 32, "max_size_mb": 10},
    ),
    "predict": Step("runtime", "predict", ["out/run", "data"]),
    "benchmark": Step("runtime", "benchmark", ["out/run"], {"data": "out/run/split.csv", "seconds": 0.2}),
    "check": Step("runtime", "check", ["out/run"], {"data": "out/run/split.csv", "max_drop": 100}),
    "pack": Step(
        "export",
        "pack",
        ["out/run"],
        {"profile": "raspberry-pi-5", "out": "out/kit.tar.gz", "data": "out/run/split.csv"},
    ),
}


def write_images(folder: Path, case: Case) -> None:
    """Write JPEGs of coarse noise, around a colour for each class."""
    rng = np.random.default_rng(0)
    colours = rng.integers(32, 224, (case.classes, 3))
    for number in range(case.images):
        label = number % case.classes
        pixels = colours[label] + rng.integers(-32, 32, (case.side // 5, case.side // 5, 3))
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).resize((case.side, case.side), Image.Resampling.NEAREST).save(
            folder / str(label) / f"{number}.jpg"
        )


def command_line(name: str, way: str) -> list[str | Path]:
    step = _STEPS[name]
    if way == "python":
        call = f"{step.function}(*{step.arguments}, **{step.options})"
        use = f"for _ in {call}: pass" if name == "predict" else call
        return [sys.executable, "-c", f"from cckd.{step.package} import {step.function}\n{use}"]
    values = {key: ",".join(value) if isinstance(value, list) else value for key, value in step.options.items()}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in values.items()]
    return [Path(sys.executable).with_name("cckd"), name, *step.arguments, *flags]


@click.command(help=__doc__)
@click.option("--case", "cases", type=click.Choice(list(_CASES)), multiple=True, default=list(_CASES))
@click.option("--way", "ways", type=click.Choice(["cli", "python"]), multiple=True, default=["cli", "python"])
def main(cases: Sequence[str], ways: Sequence[str]) -> None:
    for case in map(_CASES.__getitem__, cases):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            write_images(Path("data"), case)
            Path("tiny.toml").write_text(_SETTINGS)
            rows = {name: [name] for name in _STEPS}
            for way in ways:
                for name, row in rows.items():
                    seconds, peak_mib = run_process(command_line(name, way))
                    row += [f"{seconds:.1f}", f"{peak_mib:.0f}"]
                shutil.rmtree("out")
        click.echo(f"\n{case.images:,} images of {case.side:,} px, in {case.classes} classes")
        headers = ["Command", *(f"{way} {unit}" for way in ways for unit in ("s", "peak MiB"))]
        click.echo(table(headers, list(rows.values())))


if __name__ == "__main__":
    main()
