"""The ladder: ever costlier ways to make an INT8 file, tried until one keeps the accuracy."""

import copy
import logging
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import nn

from ...runtime.manifest import Repair, Validation
from ..formats import Exporter
from ..judge import Judge, expected_loss
from ..ranges import Method
from ..rounding import Grid
from ..settings import Export
from ..source import FloatModel
from .equalise import equalise
from .finetune import finetune
from .graph import Graph
from .weights import round_weights

log = logging.getLogger(__name__)

_GROUPS = 12
# How many of those groups to leave in float. Beyond a third of them, little is left of INT8's speed.
_FLOAT_GROUPS = (1, 2, 4)


class _Trial(NamedTuple):
    rung: str
    exporter: Exporter
    ranges: Method
    float_layers: list[str]
    path: Path
    noise: float


class Ladder:
    """Makes the INT8 file of each format. The repaired float models are made once, when first needed, and shared."""

    def __init__(self, plain: FloatModel, judge: Judge, settings: Export, scratch: Path) -> None:
        self._plain, self._judge, self._settings, self._scratch = plain, judge, settings, scratch
        self._corrected: dict[tuple[Graph, Grid], FloatModel] = {}
        self._trials = 0

    def climb(self, backend: str, exporter: Exporter, path: Path) -> tuple[Repair, Validation]:
        """Write the file of the first rung that is within budget at `path`, or else the best of them all."""
        scored = []
        for trial in self._rungs(backend, exporter, path.name):
            validation = self._judge.validate(backend, trial.path, "int8")
            scored.append((trial, validation))
            log.info(
                "%s/int8, %s: agreement %.2f%%, drop %.2f points",
                *(backend, trial.rung, validation.agreement, validation.drop),
            )
            if expected_loss(validation) <= self._settings.budget:
                break
        best, validation = min(scored, key=lambda pair: expected_loss(pair[1]))
        first, cost = scored[0][0], None
        if exporter.scored_in == backend:
            after, before = (
                self._judge.latency(backend, each.path, "int8").p50 if best is not first else 0
                for each in (best, first)
            )
            cost = round(after - before, 3)
        shutil.copytree(best.path.parent, path.parent, dirs_exist_ok=True)
        for trial, _ in scored:
            shutil.rmtree(trial.path.parent)
        return Repair(
            rung=best.rung, ranges=best.ranges, float_layers=best.float_layers, latency_cost_ms=cost
        ), validation

    def _rungs(self, backend: str, exporter: Exporter, name: str) -> Iterator[_Trial]:
        """Yield a trial for each rung. Each builds on the least noisy so far."""

        def attempt(rung: str, maker: Exporter, ranges: Method, layers: list[str], draft: bool = False) -> _Trial:
            self._trials += 1
            path = self._scratch / f"trial{self._trials}" / name
            path.parent.mkdir()
            maker.write_int8(path, ranges, layers, draft)
            return _Trial(rung, maker, ranges, layers, path, self._judge.noise(backend, path))

        def quietest(*trials: _Trial) -> _Trial:
            return min(trials, key=lambda trial: trial.noise)

        def with_float_layers(base: _Trial) -> Iterator[_Trial]:
            rung, layers = "float layers", base.exporter.layers()
            groups = [part.tolist() for part in np.array_split(np.array(layers), min(_GROUPS, len(layers)))]
            # A group is as sensitive as the noise that it makes when it alone is quantized.
            noises = [
                attempt(rung, base.exporter, base.ranges, [each for each in layers if each not in group], True).noise
                for group in groups
            ]
            ranked = [groups[index] for index in np.argsort(noises)[::-1]]
            for count in _FLOAT_GROUPS:
                if count < len(ranked):
                    yield attempt(
                        rung, base.exporter, base.ranges, [each for group in ranked[:count] for each in group]
                    )

        best = attempt("plain", exporter, "minmax", [])
        yield best
        clipped = quietest(attempt("ranges", exporter, "percentile", []), attempt("ranges", exporter, "mse", []))
        yield clipped
        best = quietest(best, clipped)
        trainable = isinstance(self._plain.model, nn.Module)
        if trainable:
            model = self._correct(self._equalised, exporter.grid)
            equalised = attempt("equalisation", type(exporter)(model, exporter.profile), best.ranges, [])
            yield equalised
            best = quietest(best, equalised)
        if not self._settings.all_repairs:
            return
        yield from with_float_layers(best)
        if trainable:
            model = self._correct(self._tuned, exporter.grid)
            yield attempt("fine-tune", type(exporter)(model, exporter.profile), "mse", [])

    def _correct(self, graph: Graph, grid: Grid) -> FloatModel:
        """Return the graph with its weights on this grid, and its biases corrected for that."""
        if (graph, grid) not in self._corrected:
            rounded = copy.deepcopy(graph)
            round_weights(rounded, self._plain.calibration, grid)
            self._corrected[graph, grid] = FloatModel(rounded, self._plain.calibration, self._plain.opset)
        return self._corrected[graph, grid]

    @cached_property
    def _equalised(self) -> Graph:
        assert isinstance(self._plain.model, nn.Module)
        graph = Graph(self._plain.model, self._plain.calibration.size, self._plain.calibration.channels)
        equalise(graph, self._plain.calibration)
        return graph

    @cached_property
    def _tuned(self) -> Graph:
        assert isinstance(self._plain.model, nn.Module)
        graph = copy.deepcopy(self._equalised)
        finetune(graph, self._plain.model, self._plain.calibration, self._settings.finetune_steps)
        return graph
