"""The validated input of one call to `fit` or `partial_fit`."""

from dataclasses import dataclass, replace
from typing import Self

from memistor._typing import Array, DenseOrCSR, FloatArray


@dataclass(kw_only=True)
class TrainingData:
    X: DenseOrCSR
    targets: Array
    """Class indices of shape (n_samples,), or real targets of shape (n_samples, n_units)."""
    sample_weight: FloatArray | None
    n_units: int
    is_partial_fit: bool

    def drop_zero_weight_samples(self) -> Self:
        if self.sample_weight is None or self.sample_weight.all():
            return self
        mask = self.sample_weight > 0
        return replace(
            self, X=self.X[mask], targets=self.targets[mask], sample_weight=self.sample_weight[mask]
        )
