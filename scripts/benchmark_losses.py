"""Time each loss, forward and backward, beside the student's own step: ResNet-50 to ResNet-18, in batches of 32.

python scripts/benchmark_losses.py [--recipe paper] [--image-size 224]
"""

import time
from collections.abc import Callable
from functools import partial

import click
import torch
from torch import Tensor

from cckd.distill.device import training_device
from cckd.distill.losses import Loss, create_losses, loss_names
from cckd.distill.network import Outputs, create_network
from cckd.pipeline.config import resolve_config
from cckd.runtime.table import number, table

BATCH, CLASSES = 32, 8


def cost(forward: Callable[[], Tensor]) -> tuple[float, float]:
    """Return the best of three times in ms, and the MB that the forward pass keeps for the backward pass."""
    kept, times = {}, []

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    for _ in range(3):
        kept.clear()
        start = time.perf_counter()
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            value = forward()
        value.backward()
        value.item()  # Waits for a GPU.
        times.append(1000 * (time.perf_counter() - start))
    return min(times), sum(kept.values()) / 1e6


@click.command(help=__doc__)
@click.option("--recipe", default="paper", help="Whose options the losses take.")
@click.option("--image-size", default=224)
def main(recipe: str, image_size: int) -> None:
    device, options = training_device(), resolve_config(".", {"recipe": recipe}).distill.losses
    student, teacher = (device.place(create_network(arch, CLASSES, image_size)) for arch in ("resnet18", "resnet50"))
    images = device.images(torch.randint(256, (BATCH, image_size, image_size, 3), dtype=torch.uint8).numpy())
    labels = torch.arange(BATCH, device=device.torch_device) % CLASSES
    with torch.no_grad(), device.arithmetic():
        own, wanted = student.outputs(images), teacher.outputs(images, before_relu=True)
    for tensor in (own.logits, own.embedding, *own.stages.values()):
        tensor.requires_grad_()

    def step() -> Tensor:
        with device.arithmetic():
            return student(images).sum()

    def term(loss: Loss, outputs: Outputs) -> Tensor:
        return loss(outputs, {key: value.float() for key, value in loss.targets(wanted).items()}, labels)

    costs = {"(the student)": cost(step)}
    for name in loss_names():
        costs[name] = cost(partial(term, device.place(create_losses(name, options, own, wanted)[name]), own))
    step_ms = costs["(the student)"][0]
    rows = [[name, number(ms, 0), number(ms / step_ms), number(mb, 0)] for name, (ms, mb) in costs.items()]
    click.echo(table(("Loss", "ms", "Of the student's step", "Kept MB"), rows))


if __name__ == "__main__":
    main()
