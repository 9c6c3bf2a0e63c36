"""The decoder of file format 1. The format is released, so this behavior must not change.

Format 1 stored `vars(model)`, with the private attribute names of that release. Each family's
`format_v1.py` converts them to the current fitted state.
"""

import json
import zlib
from typing import Any

import numpy as np

import memistor.layers as layers
from memistor._serialization.container import ModelFile
from memistor._serialization.generators import restore_generator, restore_random_state
from memistor._typing import Array

_LAYER_NAMES = ("AvgPool2D", "Conv2D", "Dense", "Dropout", "Layer", "MaxPool2D")


def decode_model(model_file: ModelFile) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the constructor parameters and the fitted attributes."""
    metadata = model_file.metadata
    if metadata["crc32"] != compute_checksum(metadata):
        raise ValueError("the metadata is corrupt: its checksum does not match")
    params = _decode_mapping(metadata["params"], model_file.tensors)
    state = _decode_mapping(metadata["state"], model_file.tensors)
    return params, state


def compute_checksum(metadata: dict[str, str]) -> str:
    text = metadata["class"] + metadata["params"] + metadata["state"]
    return str(zlib.crc32(text.encode()))


def get_public_attributes(state: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of `state` whose names do not start with an underscore."""
    return {name: value for name, value in state.items() if not name.startswith("_")}


def _decode_mapping(text: str, tensors: dict[str, Array]) -> dict[str, Any]:
    return {name: _decode_value(value, tensors) for name, value in json.loads(text).items()}


def _decode_value(value: Any, tensors: dict[str, Array]) -> Any:
    match value:
        case list():
            return [_decode_value(item, tensors) for item in value]
        case {"scalar": array}:
            return _decode_value(array, tensors)[()]
        case {"bytes": hex_digits}:
            return bytes.fromhex(hex_digits)
        case {"tuple": items}:
            return tuple(_decode_value(items, tensors))
        case {"dict": pairs}:
            return dict(_decode_value(pairs, tensors))
        case {"layer": [layer_name, fields]} if layer_name in _LAYER_NAMES:
            return getattr(layers, layer_name)(**_decode_value(fields, tensors))
        case {"dtype": dtype_name}:
            return np.dtype(dtype_name).type
        case {"random_state": state}:
            return restore_random_state(_decode_value(state, tensors))
        case {"generator": state}:
            return restore_generator(_decode_value(state, tensors))
        case {"tensor": [name, dtype_name, shape, checksum]}:
            tensor = tensors[name]
            if tensor.dtype.name != dtype_name or list(tensor.shape) != shape:
                raise ValueError(
                    f"{name} is {tensor.dtype} of shape {tensor.shape}; "
                    f"expected {dtype_name} of shape {tuple(shape)}"
                )
            if zlib.crc32(tensor.data) != checksum:
                raise ValueError(f"{name} is corrupt: its checksum does not match")
            return tensor
        case {"array": [items, dtype, shape]}:
            return np.fromiter(_decode_value(items, tensors), dtype).reshape(shape)
        case dict():
            raise ValueError(f"the value tag {list(value)} is unknown")
    return value
