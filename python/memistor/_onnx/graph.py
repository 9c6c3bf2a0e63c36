"""A builder of ONNX graphs, in which a tensor is identified by its name."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike

from memistor._typing import Array
from memistor._validation import as_finite_array

BATCH_AXIS = "n_samples"

type TensorShape = tuple[int | str, ...]


class GraphBuilder:
    """Each `add_` method returns the name of the tensor that it creates."""

    def __init__(self, dtype: DTypeLike, name_prefix: str = "") -> None:
        self.dtype = np.dtype(dtype)
        """The type of the real-valued tensors."""
        self._name_prefix = name_prefix
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constant_byte_count = 0

    def add_input(self, name: str, shape: TensorShape) -> str:
        self._inputs.append(_describe_tensor(name, self.dtype, shape))
        return name

    def set_output(
        self, name: str, tensor: str, shape: TensorShape, dtype: DTypeLike | None = None
    ) -> None:
        self._nodes.append(onnx.helper.make_node("Identity", [tensor], [name]))
        self._outputs.append(_describe_tensor(name, self.dtype if dtype is None else dtype, shape))

    def set_label_output(self, indices: str, labels: ArrayLike) -> None:
        """Add the output "label", which is `labels[indices]`."""
        values = _convert_labels(np.asarray(labels))
        tensor = self.add_node("Gather", self.add_constant(values, values.dtype), indices)
        self.set_output("label", tensor, (BATCH_AXIS,), values.dtype)

    def add_constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        array = np.asarray(values, self.dtype if dtype is None else dtype)
        self._constant_byte_count += array.nbytes
        if self._constant_byte_count > onnx.checker.MAXIMUM_PROTOBUF:
            raise ValueError("The model cannot be exported: an ONNX file holds at most 2 GiB.")
        name = f"{self._name_prefix}constant_{len(self._constants)}"
        self._constants.append(onnx.numpy_helper.from_array(array, name))
        return name

    def add_weights(self, values: ArrayLike, attribute_name: str) -> str:
        """Add a constant from a model's attribute, which must be finite in the graph's type."""
        return self.add_constant(as_finite_array(values, attribute_name, self.dtype))

    def add_integers(self, values: ArrayLike) -> str:
        return self.add_constant(values, np.int64)

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self._name_prefix}{operator}_{len(self._nodes)}"
        self._nodes.append(onnx.helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def add_cast(self, tensor: str, dtype: DTypeLike) -> str:
        element_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.add_node("Cast", tensor, to=element_type)

    def add_reshape(self, tensor: str, sample_shape: tuple[int, ...]) -> str:
        """Reshape each sample of a batch."""
        return self.add_node("Reshape", tensor, self.add_integers([-1, *sample_shape]))

    def add_reduction(
        self, operator: str, tensor: str, axis: int, *, keepdims: bool = False
    ) -> str:
        return self.add_node(operator, tensor, self.add_integers([axis]), keepdims=int(keepdims))

    def build_graph(self, name: str) -> onnx.GraphProto:
        return onnx.helper.make_graph(
            self._nodes, name, self._inputs, self._outputs, self._constants
        )


def _describe_tensor(name: str, dtype: DTypeLike, shape: TensorShape) -> onnx.ValueInfoProto:
    element_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    dimensions = [length if isinstance(length, str) else int(length) for length in shape]
    return onnx.helper.make_tensor_value_info(name, element_type, dimensions)


def _convert_labels(labels: Array) -> Array:
    """Return `labels` in a type that ONNX has. Integers are int64, as in skl2onnx."""
    if all(isinstance(label, str) for label in labels):
        return labels.astype(object)
    if labels.dtype == object:
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "iu" and labels.max() < 2**63:
        return labels.astype(np.int64)
    if labels.dtype.kind in "buf":
        return labels
    raise ValueError(
        f"ONNX has no type for class labels such as {labels[0]!r}; "
        "fit on labels that are strings, numbers or booleans."
    )
