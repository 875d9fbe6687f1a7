"""The training loop, for teacher and student alike."""

import logging
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from ..runtime.errors import CckdError
from ..runtime.preprocess import Pixels
from . import ranks
from .checkpoint import FORMAT, Epoch, load_tensors, save_tensors
from .device import Device
from .network import Network, predict_logits
from .objective import Objective
from .optimizer import create_optimizer, learning_rate
from .sampler import class_batches
from .scenes import Indices, Scenes
from .settings import Training
from .teacher import Teacher
from .views import Views, draw_views

log = logging.getLogger(__name__)

# In fewer steps than this, the running statistics of batch norms do not catch up with the weights.
_SETTLING_STEPS = 100


class _Progress(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    data_key: str
    history: list[Epoch]
    scaler: dict[str, Any]


class Trainer:
    """Trains `network` on cross-entropy plus the losses of `teacher`.

    Under `torchrun`, each rank takes a batch of the settings' size at every step.
    """

    def __init__(
        self,
        network: Network,
        scenes: Scenes,
        settings: Training,
        device: Device,
        *,
        seed: int,
        teacher: Teacher | None = None,
    ) -> None:
        if settings.pretrained:
            network.freeze(settings.frozen_stride, settings.frozen_depthwise)
        self.network = network
        self._side = network.window(settings.augment.window)
        self._augment = msgspec.structs.replace(settings.augment, window=self._side / settings.image_size)
        self.history: list[Epoch] = []
        self._scenes, self._settings, self._device = scenes, settings, device
        self._seed, self._teacher = seed, teacher
        self._losses = teacher.losses if teacher else {}
        self._model = device.place(Objective(network, self._losses, device, settings.label_smoothing))
        self._parallel = DistributedDataParallel(self._model) if ranks.count() > 1 else self._model
        self._optimizer = create_optimizer(network, self._model.losses, settings)
        self._scaler = device.scaler()
        self._best: dict[str, Tensor] = {}

    def fit(self, progress_path: Path, title: str, stop: Callable[[list[Epoch]], bool] = lambda _: False) -> bool:
        """Train to the end, saving all that `resume` needs at `progress_path` after each epoch.

        `stop` sees the history before each epoch. Return False if it ended the training.
        """
        settings = self._settings
        if self.history:
            log.info("%s: resuming after epoch %d.", title, len(self.history))
        steps = len(self._batches(0))
        total, done, hidden = steps * settings.epochs, steps * len(self.history), bool(ranks.rank()) or None
        with tqdm(desc=title, total=total, initial=done, leave=False, disable=hidden) as bar:
            while len(self.history) < settings.epochs and self._stale_epochs() < settings.patience:
                if stop(self.history):
                    return False
                epoch = self._train_epoch(bar)
                self.history.append(epoch)
                if not self._stale_epochs():
                    self._best = {name: value.clone() for name, value in self.network.state_dict().items()}
                if not ranks.rank():
                    self._save(progress_path)
                done, left = len(self.history), (settings.epochs - len(self.history)) * epoch.seconds
                with bar.external_write_mode():
                    log.info(
                        "%s: epoch %d/%d, loss %.3f, validation loss %.3f and accuracy %.1f%%, %s left",
                        *(title, done, settings.epochs, sum(epoch.terms.values())),
                        *(epoch.val_loss, epoch.val_accuracy, bar.format_interval(left)),
                    )
        if len(self.history) < settings.epochs:
            log.info("%s: stopped early, after %d epochs with no better validation loss.", title, settings.patience)
        kept = -1
        if settings.keep == "best" or len(self.history) < settings.epochs:
            self.network.load_state_dict(self._best)
            kept -= self._stale_epochs()
        if steps * len(self.history) < _SETTLING_STEPS:
            self._measure_norms()
            loss, accuracy = self._validate()
            if accuracy != self.history[kept].val_accuracy:
                log.info("%s: with its batch norms measured anew, validation accuracy is %.1f%%.", title, accuracy)
            self.history[kept] = msgspec.structs.replace(self.history[kept], val_loss=loss, val_accuracy=accuracy)
        self.network.eval()
        return True

    def _measure_norms(self) -> None:
        """Replace the batch norms' statistics with those that the final weights give on an epoch of views."""
        torch.manual_seed(self._seed)
        views = (self._render(0, positions)[2][0] for positions in self._batches(0))
        torch.optim.swa_utils.update_bn(map(self._device.images, views), self.network)

    def _stale_epochs(self) -> int:
        return len(self.history) - 1 - int(np.argmin([each.val_loss for each in self.history])) if self.history else 0

    def _batches(self, epoch: int) -> list[Indices]:
        labels, rng = self._scenes.labels[self._scenes.train], np.random.default_rng([self._seed, epoch])
        size = self._settings.batch_size * ranks.count()
        return list(map(ranks.share, class_batches(labels, size, self._settings.images_per_class, rng)))

    def _train_epoch(self, bar: tqdm[Any]) -> Epoch:
        start, epoch = time.perf_counter(), len(self.history)
        torch.manual_seed(int(np.random.default_rng([self._seed, epoch]).integers(1 << 62)) + ranks.rank())
        self._model.train()
        batches = self._batches(epoch)
        terms, correct, rate = [], [], 0.0
        for step, batch in enumerate(self._device.prefetch(partial(self._render, epoch), batches)):
            rate = learning_rate(self._settings, epoch + (step + 0.5) / len(batches))
            step_terms, step_correct = self._step(*batch, rate)
            terms.append(step_terms)
            correct.append(step_correct)
            bar.update()
        means = self._mean_terms(ranks.gather(torch.stack(terms)[None]).mean(0).cpu(), epoch)
        images = sum(map(len, batches)) * ranks.count()
        val_loss, val_accuracy = self._validate()
        return Epoch(
            learning_rate=rate,
            terms=means,
            train_accuracy=100 * ranks.gather(torch.stack(correct)).sum().item() / images,
            val_loss=val_loss,
            val_accuracy=val_accuracy,
            images=images,
            seconds=time.perf_counter() - start,
        )

    def _render(self, epoch: int, positions: Indices) -> tuple[Indices, Views, list[Pixels]]:
        """Draw a batch's views for the student and then, if they differ and it is live, for the teacher."""
        live = self._teacher.live_sizes if self._teacher else None
        sizes = dict.fromkeys(filter(None, ((self._settings.image_size, self._side), live)))
        scenes, indices = self._scenes, self._scenes.train[positions]
        views = draw_views(scenes.digests[indices], self._seed * self._settings.epochs + epoch, self._augment)
        return positions, views, [views.render(scenes.read(indices, size), side) for size, side in sizes]

    def _step(self, positions: Indices, views: Views, pixels: list[Pixels], rate: float) -> tuple[Tensor, Tensor]:
        """Take one step. Return the weighted terms and the number of correct labels, without waiting for the device."""
        device, teacher = self._device, self._teacher
        labels = torch.from_numpy(self._scenes.labels[self._scenes.train[positions]]).to(device.torch_device)
        targets = teacher.targets(positions, views, pixels[-1]) if teacher else {}
        terms, logits = self._parallel(device.images(pixels[0]), targets, labels, len(self.history) + 1)

        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["factor"]
        self._optimizer.zero_grad()
        self._scaler.scale(terms.sum()).backward()
        self._scaler.unscale_(self._optimizer)
        nn.utils.clip_grad_norm_(self._model.parameters(), self._settings.clip_norm, foreach=True)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return terms.detach(), (logits.argmax(1) == labels).sum()

    def _mean_terms(self, terms: Tensor, epoch: int) -> dict[str, float]:
        """Average steps x terms over the steps. A few may overflow in fp16, but a term that stays so is an error."""
        names = ["cross_entropy", *self._losses]
        broken = ~terms.isfinite()
        if broken[-3:].any(1).all():
            step, term = broken.nonzero()[0].tolist()
            raise CckdError(
                f"The term {names[term]} stopped being finite at step {step + 1} of epoch {epoch + 1}. "
                "Lower its weight or the learning rate. The last good epoch's checkpoint is untouched."
            )
        return dict(zip(names, terms[~broken.any(1)].mean(0).tolist(), strict=True))

    def _validate(self) -> tuple[float, float]:
        scenes = self._scenes
        batches = scenes.batches(scenes.val, self._settings.image_size)
        logits = torch.from_numpy(predict_logits(self.network, batches, self._device))
        # The ranks' batch norms differ a little, and all must stop at the same epoch: the first one's figures count.
        logits = ranks.gather(logits.to(self._device.torch_device))[: len(logits)].cpu()
        labels = torch.from_numpy(scenes.labels[scenes.val])
        loss = F.cross_entropy(logits, labels).item()
        if not math.isfinite(loss):
            raise CckdError(
                f"The validation loss is {loss} after epoch {len(self.history) + 1}. Lower the learning rate."
            )
        return loss, 100 * (logits.argmax(1) == labels).float().mean().item()

    def _save(self, path: Path) -> None:
        tensors = {f"model/{name}": value for name, value in self._model.state_dict().items()}
        tensors |= {f"best/{name}": value for name, value in self._best.items()}
        for index, state in self._optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in state.items() if value is not None}
        progress = _Progress(data_key=self._scenes.key, history=self.history, scaler=self._scaler.state_dict())
        save_tensors(path, tensors, progress)

    def resume(self, path: Path) -> list[Epoch]:
        """Go on from what `fit` saved at `path`, if anything. Return the epochs that are already done."""
        if not path.exists():
            return []
        tensors, progress = load_tensors(path, _Progress)
        groups: dict[str, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            group, _, name = key.partition("/")
            # A fused optimiser walks its state and the weights in memory order, so both must be channels-last.
            groups.setdefault(group, {})[name] = (
                value.to(memory_format=torch.channels_last) if value.ndim == 4 else value
            )
        self._model.load_state_dict(groups.pop("model"))
        self._best = groups.pop("best")
        state = {int(index): values for index, values in groups.items()}
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": state})
        self._scaler.load_state_dict(progress.scaler)
        self.history = list(progress.history)
        return progress.history
