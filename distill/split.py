"""The seeded, stratified split into training, validation and test images."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..runtime.dataset import Sample, class_indices
from ..runtime.errors import CckdError, listing

log = logging.getLogger(__name__)

_STRICTNESS = ("", "train", "val", "test")


def training_classes(samples: Sequence[Sample]) -> list[str]:
    """Return the sorted names of the classes to learn. One that only the held-out images have is an error."""
    # Python stands in a surrogate for each byte that it cannot decode, and split.csv could not hold those.
    if garbled := [ascii(sample.path) for sample in samples if re.search("[\ud800-\udfff]", sample.path)]:
        raise listing("These names are not UTF-8. Rename them", garbled)
    classes = sorted({sample.label for sample in samples if sample.split in ("", "train")})
    if len(classes) < 2:
        found = f"only the class '{classes[0]}'" if classes else "no training images"
        raise CckdError(f"Training needs at least two classes, and the data around {samples[0].path} has {found}.")
    class_indices(samples, classes)
    return classes


def split_samples(
    samples: Sequence[Sample], digests: Sequence[int], train_ratio: float | None, val_ratio: float, seed: int
) -> list[Sample]:
    """Give every sample a part, keeping the parts that the data already gives.

    `train_ratio` of each class is the training share, and `val_ratio` of that share validates; with a `train_ratio`
    of None, no test part is made. Images with one pixel digest stay together.
    The result depends on pixels and labels alone, not on file names or their order.
    """
    twins: defaultdict[int, list[Sample]] = defaultdict(list)
    for sample, digest in zip(samples, digests, strict=True):
        twins[digest].append(sample)
    given = {sample.split for sample in samples}
    # Twins that the data puts on both sides go to the held-out one, which is never trained on.
    parts = {digest: max((each.split for each in group), key=_STRICTNESS.index) for digest, group in twins.items()}
    if train_ratio and "val" in given and "test" not in given:
        log.info("The data has no test part, so its val part is the test split, and validation comes from train.")
        parts = {digest: "test" if part == "val" else part for digest, part in parts.items()}
        given = {"train", "test"}

    pools: dict[str, list[int]] = {label: [] for label in training_classes(samples)}
    for digest in sorted(twins):
        if parts[digest] in ("", "train"):
            pools[min(sample.label for sample in twins[digest])].append(digest)
    ratio = None if "test" in given else train_ratio
    tested = {twins[digest][0].label for digest, part in parts.items() if part == "test"}
    least = {label: 2 if train_ratio and (ratio or label not in tested) else 1 for label in pools}
    if small := [label for label, pool in pools.items() if len(pool) < least[label]]:
        example = {sample.label: sample.path for sample in samples}
        raise listing(
            "Each class needs at least two different images, one to train on and one to test",
            [f"'{label}' has too few: {example[label]}" for label in small],
        )

    for pool in pools.values():
        pool.sort(key=lambda digest: np.random.default_rng([seed, digest]).random())
        share = min(max(round(len(pool) * ratio), 1), len(pool) - 1) if ratio else len(pool)
        validating = 0 if "val" in given else min(max(round(share * val_ratio), 1), share - 1)
        for position, digest in enumerate(pool):
            parts[digest] = "val" if position < validating else "train" if position < share else "test"
    if "val" not in parts.values():
        raise CckdError(
            f"Too few images around {samples[0].path}: none is left for validation. Add some to each class."
        )
    return [sample._replace(split=parts[digest]) for sample, digest in zip(samples, digests, strict=True)]
