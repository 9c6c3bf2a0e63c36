"""Returns imputed values in the container that the user passed."""

from typing import Any

import numpy as np

from memistor._validation import containers, dataframes
from memistor._validation.features import validate_features


def wrap_imputed_values(imputed: Any, X: Any) -> Any:
    """Return the matrix `imputed` as the same kind of data frame or AnnData as `X`.

    A column without missing values is taken from `X`, so it keeps its dtype and its exact values.
    """
    if containers.is_anndata(X):
        adata = X.to_memory(copy=True)
        adata.X = imputed.asformat(adata.X.format) if hasattr(imputed, "asformat") else imputed
        return adata
    frame = containers.to_eager_dataframe(X, "X")
    if not dataframes.is_dataframe(frame):
        return imputed
    incomplete_indices = np.flatnonzero(np.isnan(validate_features(frame)).any(axis=0))
    columns = {int(index): imputed[:, index] for index in incomplete_indices}
    return containers.restore_container(dataframes.replace_columns(frame, columns), X)
