"""Model files, as described in `docs/serialization.md`.

Loading constructs only this package's classes, arrays and plain values, and executes no code from
the file.
"""

from memistor._serialization.container import (
    CORRUPT_FILE_ERRORS,
    FORMAT_VERSION,
    read_model_file,
    write_model_file,
)
from memistor._serialization.schema import ModelSchema

__all__ = [
    "CORRUPT_FILE_ERRORS",
    "FORMAT_VERSION",
    "ModelSchema",
    "read_model_file",
    "write_model_file",
]
