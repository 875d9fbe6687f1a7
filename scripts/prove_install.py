"""Install each extra alone, outside the checkout, and use it. This downloads several GB.

uv installs a wheel, and pip a local git URL, so commit first. Each PYTHON, such as JetPack's 3.8, also runs a kit.

python scripts/prove_install.py [--extra NAME]... [--installer uv|pip|oldest]... [PYTHON...]
"""

import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import chdir
from functools import partial
from pathlib import Path

import click
from prove_resume import make_inputs

_ROOT = Path(__file__).resolve().parents[1]
_UV = shutil.which("uv") or _ROOT / ".tools/bin/uv"
_TINY = (
    "data --no-pretrained --budget 100 --teacher test_resnet --teacher-image-size 40 --teacher-epochs 2 "
    "--student test_resnet --image-size 32 --epochs 2"
)
# What must work with each extra and nothing more.
_USES = {
    "base": "cckd check run --data run/split.csv --max-drop 100 --max-class-drop 100 --require onnxruntime",
    "train": f"cckd run {_TINY} --out out",
    "openvino": "cckd predict run data --backend openvino",
    "tflite": "cckd predict run data --backend tflite",
    "tensorrt": "python -c 'import tensorrt, cckd.runtime.backends.tensorrt'",
    "geo": "cckd map run scene.tif --out out/map.tif",
    "report": "python -c 'import jinja2, matplotlib.figure, sklearn.manifold'",
    "cluster": "python -c 'import distributed, cckd.pipeline.cluster'",
}
_INSTALLERS = ("uv", "pip", "oldest")


def call(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise click.ClickException(f"{shlex.join(map(str, command))} failed:\n{done.stdout[-3000:]}")
    return done.stdout


def install(installer: str, extra: str) -> None:
    """Make `venv`. `oldest` is uv with the lowest release that we allow of each library that we name."""
    name = "cckd" if extra == "base" else f"cckd[{extra}]"
    call(_UV, "venv", "--clear", "--python", sys.executable, "venv")
    if installer == "pip":
        pip = sys.executable, "-m", "pip", "--python", "venv/bin/python"
        call(*pip, "install", "--no-compile", f"{name} @ git+{_ROOT.as_uri()}")
    elif installer == "uv":
        call(_UV, "pip", "install", "--python", "venv", f"{name} @ {next(Path().glob('*.whl')).absolute()}")
    else:
        wanted = ["-r", "source/pyproject.toml", *([] if extra == "base" else ["--extra", extra]), "./source"]
        call(_UV, "pip", "install", "--python", "venv", "--resolution", "lowest-direct", *wanted)


def use(installer: str, extra: str) -> str:
    """Return the versions of the libraries that matter most."""
    install(installer, extra)
    shutil.rmtree("out", ignore_errors=True)
    program, *arguments = shlex.split(_USES[extra])
    call(Path("venv/bin", program).absolute(), *arguments)
    installed = call(_UV, "pip", "freeze", "--quiet", "--python", "venv").splitlines()
    return " ".join(each for each in installed if each.startswith(("torch==", "onnxruntime==")))


def use_kit(python: str) -> str:
    """Return the interpreter's version."""
    shutil.rmtree("kit", ignore_errors=True)
    shutil.unpack_archive("kit.tar.gz")
    call(python, "kit/run.py", "check", "--max-drop", "100", "--max-class-drop", "100", "--require", "onnxruntime")
    call(python, "kit/run.py", "benchmark", "--quick")
    return call(python, "--version").strip()


@click.command(help=__doc__)
@click.argument("pythons", metavar="[PYTHON]...", nargs=-1)
@click.option("--extra", "extras", type=click.Choice(list(_USES)), multiple=True, default=list(_USES))
@click.option("--installer", "installers", type=click.Choice(_INSTALLERS), multiple=True, default=_INSTALLERS)
def main(pythons: Sequence[str], extras: Sequence[str], installers: Sequence[str]) -> None:
    cckd, failures = Path(sys.executable).with_name("cckd"), 0
    trials = {f"{each} {extra}": partial(use, each, extra) for each in installers for extra in extras}
    trials |= {each: partial(use_kit, each) for each in pythons}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make_inputs(Path())
        call("git", "clone", _ROOT, "source")
        call(_UV, "build", "--wheel", "--out-dir", ".", "source")
        call(cckd, "run", *_TINY.split(), "--out", "run")
        call(cckd, "pack", "run", "--profile", "raspberry-pi-5", "--data", "run/split.csv", "--out", "kit.tar.gz")
        for name, trial in trials.items():
            try:
                click.echo(f"{name}: works, with {trial()}")
            except click.ClickException as error:
                click.echo(f"{name}: {error.message}")
                failures += 1
    if failures:
        raise click.ClickException(f"{failures} installs do not work.")


if __name__ == "__main__":
    main()
