"""Untrained files that are as fast and as large as the trained ones will be."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ..distill.network import Network, create_network
from ..runtime.files import write_json
from ..runtime.preprocess import BandRule, Pixels
from ..runtime.probing import INDEX_NAME, Probe, Probes
from .calibration import Calibration
from .formats import Exporter, exporter_class
from .plan import Plan
from .source import FloatModel


class _Noise(Calibration):
    """One random image. Ranges change what a file answers, and not how fast."""

    def __init__(self, size: int, channels: int) -> None:
        self.size, self.channels, self.indices = size, channels, np.arange(1)

    def batches(self, batch_size: int, most: int | None = None) -> Iterator[Pixels]:
        yield np.random.default_rng(0).integers(0, 256, (1, self.size, self.size, self.channels), np.uint8)


def write_probes(
    folder: Path,
    arch: str,
    sizes: Sequence[int],
    variants: Sequence[str],
    plan: Plan,
    classes: int,
    bands: BandRule = "RGB",
) -> list[Probe]:
    """Write an architecture at each input size, in each "backend/precision".

    Where the format allows, it is converted once, and the other sizes are copies with another input shape.
    """
    network = _untrained(arch, classes, sizes[0], bands)
    models = {size: FloatModel(network, _Noise(size, network.preprocess.channels), plan.opset) for size in sizes}
    probes, precisions = [], defaultdict(list)
    for backend, _, precision in (name.partition("/") for name in variants):
        precisions[backend].append(precision)
    for backend, wanted in precisions.items():
        exporters = {size: exporter_class(backend)(model, plan.profile) for size, model in models.items()}
        for precision in wanted:
            converted = None
            for size, exporter in exporters.items():
                path = folder / f"{arch}-{size}" / f"{backend}-{precision}" / f"model{exporter.suffix}"
                path.parent.mkdir(parents=True, exist_ok=True)
                if not (converted and exporter.write_resized(path, converted)):
                    _write(exporter, converted := path, precision)
                file, size_bytes = path.relative_to(folder).as_posix(), _bytes(converted.parent)
                probes.append(
                    Probe(arch=arch, image_size=size, backend=backend, precision=precision, file=file, bytes=size_bytes)
                )
    return probes


def write_index(
    folder: Path, files: list[Probe], channels: int = 3, max_latency_ms: float | None = None, key: str = ""
) -> None:
    """List the folder's probes, for `cckd probe`."""
    write_json(folder / INDEX_NAME, Probes(key=key, channels=channels, max_latency_ms=max_latency_ms, files=files))


def _write(exporter: Exporter, path: Path, precision: str) -> None:
    if precision == "int8":
        exporter.write_int8(path, "minmax")
    else:
        exporter.write_float(path, precision)


def _bytes(folder: Path) -> int:
    return sum(each.stat().st_size for each in folder.iterdir())


@torch.no_grad()
def _untrained(arch: str, classes: int, size: int, bands: BandRule) -> Network:
    """Converters drop zeros and merge equal tensors, which a new network is full of, so all its values are drawn anew.

    Weights differ only in sign, so that a kit of them compresses well.
    """
    network, generator = create_network(arch, classes, size, bands=bands).eval(), torch.Generator().manual_seed(0)
    for module in network.modules():
        for values in module.parameters(recurse=False):
            if isinstance(module, nn.Conv2d | nn.Linear) and values.ndim > 1:
                values.normal_(generator=generator).sign_().mul_(values[0].numel() ** -0.5)
            else:
                values.uniform_(0.5, 1, generator=generator)
    return network
