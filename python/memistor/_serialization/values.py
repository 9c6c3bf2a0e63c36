"""Format 2's encoding of Python values as strict JSON and tensors.

A value that JSON cannot express is an object with one key, a tag that starts with "$". Any other
JSON object is a record.
"""

import datetime
import itertools
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

import memistor.layers as layers
from memistor._serialization.generators import restore_generator, restore_random_state
from memistor._state import State
from memistor._typing import Array

_OBJECT_STORAGE_DTYPES = {
    datetime.date: "<M8[D]",
    datetime.datetime: "<M8[us]",
    datetime.timedelta: "<m8[us]",
}
"""For an object array whose items all have one of these types, the dtype that is stored."""


class Record(dict[str, Any]):
    """Named fields, stored as a JSON object. Unlike a dict's keys, they are in the tensor names."""


class ValueEncoder:
    """Converts values to JSON, and collects their arrays in `tensors`."""

    def __init__(self) -> None:
        self.tensors: dict[str, Array] = {}

    def encode_value(self, value: Any, path: str) -> Any:
        """Return the JSON form of `value`. The dotted `path` is the prefix of its tensor names."""
        match value:
            case np.generic():
                return {"$scalar": self._encode_array(np.asarray(value), path)}
            case float() if not math.isfinite(value):
                return {"$float": repr(value)}
            case None | bool() | int() | float() | str():
                return value
            case bytes():
                return {"$bytes": value.hex()}
            case datetime.datetime() if not getattr(value, "nanosecond", 0):
                # This is also a pandas Timestamp, which loads as an equal datetime.
                return {"$datetime": [value.isoformat(), getattr(value.tzinfo, "key", None)]}
            case list() if set(map(type, value)) == {float}:
                return {"$list": self._encode_array(np.array(value), path)}
            case list():
                return self._encode_items(value, path)
            case tuple() | range():
                return {"$tuple": self._encode_items(value, path)}
            case State():
                return self.encode_value(Record(value.__getstate__()), path)
            case Record():
                return {key: self.encode_value(value[key], f"{path}.{key}") for key in value}
            case dict():
                return {"$dict": self._encode_items(map(list, value.items()), path)}
            case layers.Layer() if type(value).__name__ in layers.__all__:
                fields = self.encode_value(Record(vars(value)), path)
                return {"$layer": [type(value).__name__, fields]}
            case np.dtype() if value.kind in "fiub":
                return {"$dtype": value.name}
            case type() if np.dtype(value).kind in "fiub":
                return {"$scalar_type": np.dtype(value).name}
            case np.random.RandomState():
                return {"$random_state": self.encode_value(value.get_state(legacy=False), path)}
            case np.random.Generator():
                return {"$generator": self.encode_value(value.bit_generator.state, path)}
        if not hasattr(value, "__array__"):
            raise ValueError(f"Cannot save {path}: the type {type(value).__name__} is unsupported.")
        return self._encode_array(np.asarray(value), path)

    def _encode_items(self, items: Iterable[Any], path: str) -> list[Any]:
        return [self.encode_value(item, f"{path}.{index}") for index, item in enumerate(items)]

    def _encode_array(self, array: Array, path: str) -> dict[str, Any]:
        kind = array.dtype.kind
        if kind in "fiub" and array.dtype.itemsize <= 8:
            self.tensors[path] = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
            return {"$tensor": path}
        if kind in "mM":
            ticks = self._encode_array(array.astype(np.int64), path)
            return {"$times": [ticks, array.dtype.newbyteorder("<").str]}
        if kind not in "USTO":
            raise ValueError(f"Cannot save {path}: the dtype {array.dtype} is unsupported.")
        items = array.ravel().tolist()
        item_types = set(map(type, items))
        item_type = item_types.pop() if len(item_types) == 1 else None
        dtype_name = "T" if kind == "T" else array.dtype.str
        if item_type is str:
            byte_strings = [item.encode("utf-8", "surrogatepass") for item in items]
            return {"$strings": [self._encode_bytes(byte_strings, path), dtype_name, array.shape]}
        if item_type is not None and issubclass(item_type, Path):
            texts = np.array([str(item) for item in items], object).reshape(array.shape)
            return {"$paths": self._encode_array(texts, path)}
        if item_type is bytes:
            return {"$byte_strings": [self._encode_bytes(items, path), dtype_name, array.shape]}
        # datetime64 has no time zone, so values that have one are encoded one by one below.
        has_time_zone = item_type is datetime.datetime and any(item.tzinfo for item in items)
        if item_type in _OBJECT_STORAGE_DTYPES and not has_time_zone:
            times = array.astype(_OBJECT_STORAGE_DTYPES[item_type])
            return {"$objects": self._encode_array(times, path)}
        return {"$array": [self.encode_value(items, path), dtype_name, array.shape]}

    def _encode_bytes(self, items: list[bytes], path: str) -> dict[str, Any]:
        """Store byte strings in two tensors, because the header holds at most 100 MB."""
        offsets = np.fromiter(itertools.accumulate(map(len, items), initial=0), np.int64)
        data = np.frombuffer(b"".join(items), np.uint8)
        return self.encode_value(Record(data=data, offsets=offsets), path)


class ValueDecoder:
    """The inverse of `ValueEncoder`. Each tensor can be read once."""

    def __init__(self, tensors: dict[str, Array]) -> None:
        self.unread_tensors = tensors.copy()

    def decode_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode_value(item) for item in value]
        if not isinstance(value, dict):
            return value
        fields = Record({key: self.decode_value(item) for key, item in value.items()})
        if not any(key.startswith("$") for key in fields):
            return fields
        if len(fields) != 1:
            raise ValueError(f"a tagged value must have one key; got {list(fields)}")
        return self._decode_tagged_value(fields)

    def _decode_tagged_value(self, tagged_value: Record) -> Any:
        match tagged_value:
            case {"$tensor": name}:
                return self.unread_tensors.pop(name)
            case {"$scalar": array}:
                return array[()]
            case {"$float": text}:
                return float(text)
            case {"$bytes": hex_digits}:
                return bytes.fromhex(hex_digits)
            case {"$datetime": [text, zone_name]}:
                time = datetime.datetime.fromisoformat(text)
                return time if zone_name is None else time.astimezone(ZoneInfo(zone_name))
            case {"$paths": texts}:
                return np.frompyfunc(Path, 1, 1)(texts)
            case {"$list": array}:
                return array.tolist()
            case {"$tuple": items}:
                return tuple(items)
            case {"$dict": pairs}:
                return dict(pairs)
            case {"$layer": [layer_name, fields]} if layer_name in layers.__all__:
                return getattr(layers, layer_name)(**fields)
            case {"$dtype": dtype_name}:
                return np.dtype(dtype_name)
            case {"$scalar_type": dtype_name}:
                return np.dtype(dtype_name).type
            case {"$random_state": state}:
                return restore_random_state(state)
            case {"$generator": state}:
                return restore_generator(state)
            case {"$times": [ticks, dtype_name]}:
                return ticks.astype(dtype_name)
            case {"$objects": array}:
                return array.astype(object)
            case {"$strings": [buffers, dtype_name, shape]}:
                items = [item.decode("utf-8", "surrogatepass") for item in _split_bytes(**buffers)]
                return np.array(items, dtype_name).reshape(shape)
            case {"$byte_strings": [buffers, dtype_name, shape]}:
                return np.array(_split_bytes(**buffers), dtype_name).reshape(shape)
            case {"$array": [items, dtype_name, shape]}:
                return np.fromiter(items, object).astype(dtype_name).reshape(shape)
        raise ValueError(f"the value with the tag {list(tagged_value)} is unknown or malformed")


def _split_bytes(data: Array, offsets: Array) -> list[bytes]:
    content = data.tobytes()
    if offsets[0] != 0 or offsets[-1] != len(content) or (np.diff(offsets) < 0).any():
        raise ValueError(f"string offsets must increase from 0 to {len(content)}; got {offsets}")
    return [content[start:end] for start, end in itertools.pairwise(offsets.tolist())]
