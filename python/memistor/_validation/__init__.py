"""Input validation. The results may share memory with the user's data, so never write to them.

`validate_features` checks the shape and the columns of a matrix. `as_finite_array` and
`to_int8_states` check its values, and return them aligned and in C order.
"""

from memistor._validation.arrays import (
    as_c_or_fortran_contiguous,
    as_contiguous,
    as_finite_array,
    get_float_dtype,
    make_range_error,
    to_base_ndarray,
    to_dense,
    to_int8_states,
)
from memistor._validation.dataframes import get_column_names
from memistor._validation.features import (
    add_batch_axis,
    build_result,
    check_fitted,
    validate_features,
)
from memistor._validation.labels import check_first_call_classes, encode_labels, validate_labels
from memistor._validation.sparse import (
    CSRIndices,
    as_finite_matrix,
    to_native_matrix,
    validate_features_allow_sparse,
)
from memistor._validation.targets import (
    TargetSchema,
    check_sample_count,
    check_target_names,
    check_targets_present,
    is_float32_too_coarse,
    promote_features_for_targets,
    validate_regression_targets,
    validate_sample_weight,
    validate_target_matrix,
)

__all__ = [
    "CSRIndices",
    "TargetSchema",
    "add_batch_axis",
    "as_c_or_fortran_contiguous",
    "as_contiguous",
    "as_finite_array",
    "as_finite_matrix",
    "build_result",
    "check_first_call_classes",
    "check_fitted",
    "check_sample_count",
    "check_target_names",
    "check_targets_present",
    "encode_labels",
    "get_column_names",
    "get_float_dtype",
    "is_float32_too_coarse",
    "make_range_error",
    "promote_features_for_targets",
    "to_base_ndarray",
    "to_dense",
    "to_int8_states",
    "to_native_matrix",
    "validate_features",
    "validate_features_allow_sparse",
    "validate_labels",
    "validate_regression_targets",
    "validate_sample_weight",
    "validate_target_matrix",
]
