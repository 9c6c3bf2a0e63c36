"""The safetensors container that all format versions share."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors

from memistor._serialization.atomic_write import open_atomically
from memistor._typing import Array, PathLike

FORMAT_VERSION = 2
"""The format that `save` writes."""

CORRUPT_FILE_ERRORS = (
    safetensors.SafetensorError,
    ArithmeticError,
    AttributeError,
    IndexError,
    RecursionError,
    TypeError,
    ValueError,
)
"""The exceptions that decoding a malformed file can raise."""

_HEADER_LENGTH_BYTES = 8
_HEADER_ALIGNMENT = 8
_MAX_HEADER_BYTES = 100_000_000
_CHUNK_BYTES = 2**23


@dataclass(frozen=True)
class ModelFile:
    """The contents of a safetensors file."""

    metadata: dict[str, str]
    tensors: dict[str, Array]

    def get_format_version(self) -> int:
        version = int(self.metadata["format"])
        if not 1 <= version <= FORMAT_VERSION:
            raise ValueError(
                f"format {version} is unknown or newer than {FORMAT_VERSION}; upgrade memistor"
            )
        return version


def read_model_file(path: PathLike) -> ModelFile:
    # Python's OSError names the path and the cause, and that of safetensors does not.
    Path(path).open("rb").close()
    with safetensors.safe_open(os.fspath(path), "numpy") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return ModelFile(file.metadata() or {}, tensors)


def write_model_file(path: PathLike, model_file: ModelFile) -> None:
    """Write the file in chunks, and with sorted keys, so that equal models give equal bytes.

    The safetensors writer does neither: it copies all tensors in one call that Ctrl-C cannot stop.
    """
    # Descending item sizes keep every tensor aligned.
    tensors = sorted(model_file.tensors.items(), key=lambda item: (-item[1].itemsize, item[0]))
    header: dict[str, object] = {"__metadata__": model_file.metadata}
    offset = 0
    for name, tensor in tensors:
        kind = tensor.dtype.kind
        header[name] = {
            "dtype": "BOOL" if kind == "b" else f"{kind.upper()}{8 * tensor.itemsize}",
            "shape": tensor.shape,
            "data_offsets": [offset, offset + tensor.nbytes],
        }
        offset += tensor.nbytes
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode()
    text += b" " * (-len(text) % _HEADER_ALIGNMENT)
    if len(text) > _MAX_HEADER_BYTES:
        raise ValueError(
            f"Cannot save the model: its parameters and non-string object labels take {len(text)} "
            f"bytes, and a safetensors header holds at most {_MAX_HEADER_BYTES}."
        )
    with open_atomically(path) as write_chunk:
        write_chunk(len(text).to_bytes(_HEADER_LENGTH_BYTES, "little") + text)
        for _, tensor in tensors:
            for chunk in iter_byte_chunks(tensor):
                write_chunk(chunk)


def iter_byte_chunks(tensor: Array) -> Iterator[memoryview]:
    """Yield the bytes of `tensor` in C order, in chunks between which Ctrl-C is handled."""
    content = tensor.reshape(-1).view(np.uint8).data
    for start in range(0, len(content), _CHUNK_BYTES):
        yield content[start : start + _CHUNK_BYTES]
