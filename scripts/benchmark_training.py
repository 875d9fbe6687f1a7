"""Time the distillation of a run's student beside a plain PyTorch loop and torchdistill (the extra `peers`).

python scripts/benchmark_training.py RUN [--images 320]
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import torch
import torch.nn.functional as F
from msgspec.structs import replace
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import transforms

from cckd.distill import stages
from cckd.distill.checkpoint import Checkpoint, load_checkpoint
from cckd.distill.scenes import Scenes
from cckd.pipeline.run_folder import RunFolder
from cckd.runtime.dataset import Sample, class_indices, read_dataset
from cckd.runtime.table import number, table


class Files(Dataset[tuple[Tensor, int]]):
    """Decodes and flips an image each time that it is asked for, as torchvision's `ImageFolder` does."""

    def __init__(self, samples: Sequence[Sample], classes: list[str], size: int) -> None:
        self.samples, self.labels = samples, class_indices(samples, classes).tolist()
        flips = transforms.RandomHorizontalFlip(), transforms.RandomVerticalFlip()
        self.prepare = transforms.Compose([transforms.Resize((size, size)), *flips, transforms.PILToTensor()])

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.prepare(Image.open(self.samples[index].path).convert("RGB")), self.labels[index]


class Contest:
    """The run's networks, frozen stages, size, batch and epochs, for each contestant. Only cckd validates and saves.

    The teacher takes the student's size. A larger one would slow the peers, which run it at each step, far more.
    """

    def __init__(self, run: Path, images: int) -> None:
        folder = RunFolder(run)
        self.config, samples = folder.read_config(), read_dataset(folder.split)
        self.settings = self.config.student
        self.teacher, card, seen = load_checkpoint(folder.teacher)
        self.teacher.preprocess = replace(card.preprocess, size=self.settings.image_size)
        self.checkpoint = Checkpoint(self.teacher, replace(card, preprocess=self.teacher.preprocess), seen)
        self.classes = card.classes
        train, val = ([each for each in samples if each.split == part] for part in ("train", "val"))
        step = max(len(train) // images, 1)
        self.train, self.val = train[::step], val[::step]
        self.files = Files(self.train, self.classes, self.settings.image_size)

    def student(self) -> Any:
        network = stages.start_network(self.settings, len(self.classes), 0)
        if self.settings.pretrained:
            network.freeze(self.settings.frozen_stride, self.settings.frozen_depthwise)
        return network.train()

    def cckd(self, method: str) -> int:
        """Train as `cckd distill` does, decoding and the teacher's cache included. Return the images seen."""
        distillation, inputs = replace(self.config.distill, method=method), [self.teacher.preprocess]
        with (
            tempfile.TemporaryDirectory() as scratch,
            Scenes(self.train + self.val, inputs, Path(scratch), None, 0.1, seed=0) as scenes,
        ):
            run = RunFolder(scratch)
            self.checkpoint.save(run.teacher)
            stages.distil(self.student(), scenes, self.settings, distillation, 0, run.student, run.teacher, run.cache)
            return sum(epoch.images for epoch in load_checkpoint(run.student).card.history)

    def plain_loop(self) -> int:
        """Eq. 3 by batched products, in fp32, with the teacher run at each step. Maps are pooled as in the run."""
        options: Any = self.config.distill.losses.get("cckd", {})

        def centres(stage: Tensor, labels: Tensor) -> Tensor:
            side = min(options.get("max_side") or stage.shape[2], stage.shape[2])
            units = F.normalize(F.adaptive_avg_pool2d(stage, side).flatten(2), dim=2)
            matrices = units.mT @ units / units.shape[1]
            return torch.stack([matrices[labels == label].mean(0) for label in labels.unique()])

        student = self.student()
        optimizer = torch.optim.AdamW(student.parameters(), self.settings.learning_rate)
        for _ in range(self.settings.epochs):
            for images, labels in DataLoader(self.files, self.settings.batch_size, shuffle=True):
                with torch.no_grad():
                    wanted = self.teacher.outputs(images).stages
                outputs = student.outputs(images)
                loss = F.cross_entropy(outputs.logits, labels)
                for stride, stage in outputs.stages.items():
                    loss = loss + (centres(stage, labels) - centres(wanted[stride], labels)).square().sum()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        return self.settings.epochs * len(self.files)

    def torchdistill(self) -> int:
        """KD in torchdistill's `DistillationBox`, driven as its image classification example drives it."""
        from torchdistill.core.distillation import get_distillation_box

        ends = {"student_module_path": ".", "student_module_io": "output"}
        ends |= {"teacher_module_path": ".", "teacher_module_io": "output"}
        term = {"criterion": {"key": "KDLoss", "kwargs": ends | {"temperature": 4.0, "alpha": 0.5}}, "weight": 1.0}
        config = {
            "num_epochs": self.settings.epochs,
            "train_data_loader": {
                "dataset_id": "train",
                "sampler": {"class_or_func": RandomSampler},
                "kwargs": {"batch_size": self.settings.batch_size},
            },
            "teacher": {"forward_proc": "forward_batch_only", "requires_grad": False},
            "student": {"forward_proc": "forward_batch_only"},
            "optimizer": {"key": "AdamW", "kwargs": {"lr": self.settings.learning_rate}},
            "criterion": {"key": "WeightedSumLoss", "kwargs": {"sub_terms": {"kd": term}}},
        }
        cpu = torch.device("cpu")
        box = get_distillation_box(self.teacher, self.student(), {"train": self.files}, config, cpu, None, False, 1)
        for epoch in range(box.num_epochs):
            box.pre_epoch_process(epoch=epoch)
            for images, labels, extras in box.train_data_loader:
                box.post_forward_process(box.forward_process(images, labels, extras))
            box.post_epoch_process()
        return self.settings.epochs * len(self.files)


def images_per_s(train: Callable[..., int], *arguments: str) -> float:
    start = time.perf_counter()
    return train(*arguments) / (time.perf_counter() - start)


@click.command(help=__doc__)
@click.argument("run", type=click.Path(exists=True, path_type=Path))
@click.option("--images", default=320, help="About how many of the run's training images to use.")
def main(run: Path, images: int) -> None:
    if torch.cuda.is_available():
        raise click.UsageError("The peers run on the CPU. Hide the GPU with CUDA_VISIBLE_DEVICES=''.")
    contest, rows = Contest(run, images), []
    # The peers go first, since cckd's tuning of the allocator lasts for the process.
    peers = {"kd": ("torchdistill", images_per_s(contest.torchdistill))}
    peers["cckd"] = "plain loop", images_per_s(contest.plain_loop)
    for method, (peer, theirs) in peers.items():
        ours = images_per_s(contest.cckd, method)
        rows.append([method, peer, number(theirs, 1), number(ours, 1), number(ours / theirs)])
    click.echo(table(("Method", "Peer", "Peer images/s", "cckd images/s", "Speed-up"), rows, (0, 1)))


if __name__ == "__main__":
    main()
