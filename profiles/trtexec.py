"""How JetPack 4, whose Python is too old for cckd, runs an exported graph."""

from __future__ import annotations


def trtexec_command(image_size: int | str = "SIZE", precision: str = "fp16", channels: int = 3) -> str:
    """Return the command that builds and times an engine at batch 1, from inside a bundle made for jetson-nano."""
    return (
        f"/usr/src/tensorrt/bin/trtexec --onnx=tensorrt/model.{precision}.onnx{' --fp16' * (precision == 'fp16')} "
        f"--shapes=image:1x{channels}x{image_size}x{image_size} --workspace=512 --saveEngine=model.{precision}.engine"
    )
