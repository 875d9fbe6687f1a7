"""The command line, on networks small enough to train in a second."""

from click.testing import CliRunner

from cckd.pipeline.cli import main

SMALL = ["--no-pretrained", "--teacher", "test_resnet", "--student", "test_resnet", "--backend", "onnxruntime"]
SMALL += ["--image-size", "32", "--teacher-image-size", "40", "--epochs", "16", "--teacher-epochs", "16"]


def cckd(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == status, result.output
    return result


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
