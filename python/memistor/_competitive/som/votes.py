"""The summary from which `SOMClassifier.partial_fit` recounts its votes as the weights change."""

from typing import Self

import numpy as np
import scipy.sparse

from memistor._state import State
from memistor._typing import FloatArray, IntArray


class VoteSummary(State):
    """One entry per unit and class with votes. It is made of prototypes, and holds no sample."""

    positions: FloatArray
    """The mean of the prototypes that won the entry's samples, (n_entries, n_features)."""
    class_indices: IntArray
    """The entry's index into `classes_`, (n_entries,)."""
    vote_counts: FloatArray
    """The total weight of the entry's samples, (n_entries,)."""

    @classmethod
    def from_votes(cls, votes: FloatArray, weights: FloatArray) -> Self:
        units, class_indices = np.nonzero(votes)
        vote_counts = votes[units, class_indices]
        return cls(positions=weights[units], class_indices=class_indices, vote_counts=vote_counts)

    def merge_votes(self, units: IntArray, votes: FloatArray, weights: FloatArray) -> Self:
        """Add a batch's `votes`, and merge the entries of one class whose winner is in `units`."""
        batch = self.from_votes(votes, weights)
        n_classes = votes.shape[1]
        cells = np.append(units * n_classes + self.class_indices, np.flatnonzero(votes))
        counts = np.append(self.vote_counts, batch.vote_counts)
        unique_cells, entries = np.unique(cells, return_inverse=True)
        vote_counts = np.bincount(entries, counts)
        fractions = counts / vote_counts[entries]
        shape = (len(unique_cells), len(cells))
        averaging = scipy.sparse.csc_array((fractions, entries, np.arange(len(cells) + 1)), shape)
        positions = averaging @ np.concatenate([self.positions, batch.positions])
        return type(self)(
            positions=positions.astype(weights.dtype),
            class_indices=unique_cells % n_classes,
            vote_counts=vote_counts.astype(np.float64),
        )
