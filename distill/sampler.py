"""P x K batches: K images from each of P classes."""

import numpy as np
from numpy.typing import NDArray


def class_batches(
    labels: NDArray[np.int64], batch_size: int, images_per_class: int, rng: np.random.Generator
) -> list[NDArray[np.int64]]:
    """Return one epoch's batches, as positions in `labels`. Their number and size do not depend on `rng`.

    Each class is shuffled and cut into groups of K, the last filled up from its start. The groups of every class are
    spread evenly over the epoch, so classes keep their frequencies, and a batch repeats a class mainly when there are
    fewer than P. What is left after the last full batch sits this epoch out, unless there is no full batch.
    """
    groups, times = [], []
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        count = -(-len(members) // images_per_class)
        groups.append(np.resize(members, (count, images_per_class)))
        times.append((np.arange(count) + rng.random(count)) / count)
    order = np.concatenate(groups)[np.argsort(np.concatenate(times))].ravel()
    full = len(order) // batch_size
    return list(order[: full * batch_size].reshape(full, batch_size)) if full else [order]
