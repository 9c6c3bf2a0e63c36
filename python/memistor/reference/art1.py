"""ART1 with fast learning. Patterns and templates are bool arrays."""

import numpy as np

from ._types import Array


def find_cluster(templates: Array, x: Array, vigilance: float) -> int:
    """Return the template with the largest choice value among those that accept `x`, or −1."""
    overlaps = (templates & x).sum(axis=1)
    is_accepted = (overlaps > 0) & (overlaps / max(x.sum(), 1) >= vigilance)
    choices = overlaps / (1 + templates.sum(axis=1))
    return int((choices * is_accepted).argmax()) if is_accepted.any() else -1


def train_epoch(
    templates: Array, X: Array, vigilance: float, max_clusters: float = np.inf
) -> tuple[Array, Array]:
    """Return the templates after one presentation of each pattern, and each pattern's cluster."""
    templates = templates.copy()
    labels = np.empty(len(X), int)
    for row, x in enumerate(X):
        labels[row] = find_cluster(templates, x, vigilance)
        if labels[row] >= 0:
            templates[labels[row]] &= x
        elif x.any() and len(templates) < max_clusters:
            labels[row] = len(templates)
            templates = np.vstack([templates, x])
    return templates, labels
