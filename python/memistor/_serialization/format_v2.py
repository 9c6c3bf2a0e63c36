"""File format 2: the metadata keys and the checksum."""

import json
import zlib
from typing import Any

import memistor._config as _config
from memistor._serialization.container import ModelFile, iter_byte_chunks
from memistor._serialization.values import Record, ValueDecoder, ValueEncoder
from memistor._typing import Array

_CHECKSUMMED_KEYS = ("format", "memistor_version", "class", "params", "state")


def encode_model(class_name: str, params: dict[str, Any], state: Record) -> ModelFile:
    """Encode the constructor parameters and the sections of the fitted state."""
    encoder = ValueEncoder()
    encoded_params = encoder.encode_value(Record(params), "params")
    encoded_state = {name: encoder.encode_value(section, name) for name, section in state.items()}
    metadata = {
        "format": "2",
        "memistor_version": _config.__version__,
        "class": class_name,
        "params": json.dumps(encoded_params, allow_nan=False),
        "state": json.dumps(encoded_state, allow_nan=False),
    }
    metadata["crc32"] = compute_checksum(metadata, encoder.tensors)
    return ModelFile(metadata, encoder.tensors)


def decode_model(model_file: ModelFile) -> tuple[dict[str, Any], Record]:
    """Return the constructor parameters and the sections of the fitted state."""
    metadata = model_file.metadata
    if unknown_keys := metadata.keys() - {*_CHECKSUMMED_KEYS, "crc32"}:
        raise ValueError(f"the metadata has the unknown keys {sorted(unknown_keys)}")
    if metadata["crc32"] != compute_checksum(metadata, model_file.tensors):
        raise ValueError("the file is corrupt: its checksum does not match")
    decoder = ValueDecoder(model_file.tensors)
    params = decoder.decode_value(json.loads(metadata["params"]))
    state = decoder.decode_value(json.loads(metadata["state"]))
    if decoder.unread_tensors:
        raise ValueError(f"the file has the unknown tensors {sorted(decoder.unread_tensors)}")
    return params, state


def compute_checksum(metadata: dict[str, str], tensors: dict[str, Array]) -> str:
    """Return the CRC-32 of the metadata and of each tensor's name, dtype, shape and bytes."""
    lines = [metadata[key] for key in _CHECKSUMMED_KEYS]
    checksum = zlib.crc32("".join(f"{line}\n" for line in lines).encode())
    for name, tensor in sorted(tensors.items()):
        description = f"{name} {tensor.dtype.name} {list(tensor.shape)}\n"
        checksum = zlib.crc32(description.encode(), checksum)
        for chunk in iter_byte_chunks(tensor):
            checksum = zlib.crc32(chunk, checksum)
    return str(checksum)
