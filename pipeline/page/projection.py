"""t-SNE of a network's embeddings."""

import numpy as np
from numpy.typing import NDArray
from sklearn.manifold import TSNE


def project(embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
    """Lay out N x D embeddings as N x 2 points, the same way every time."""
    if not np.ptp(embeddings, axis=0).any():  # A collapsed network leaves t-SNE nothing to scale by.
        return np.zeros((len(embeddings), 2), np.float32)
    perplexity = min(30, max((len(embeddings) - 1) / 3, 1))
    return TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(embeddings)
