"""A ReLU ConvNet in PyTorch. Arrays are passed and returned in memistor's layouts.

A sequence is an image of height 1, because only 4-D tensors have the faster channels-last format.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from memistor._typing import Array, FloatArray, IntArray
from memistor.layers import (
    AvgPool1D,
    AvgPool2D,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Layer,
    MaxPool1D,
    MaxPool2D,
)


def convert_parameters(arrays: list[Array]) -> list[Any]:
    """Copy to tensors, with filters in PyTorch's axis order and its faster memory format."""

    def convert(tensor: Any) -> Any:
        if tensor.ndim < 3:
            return tensor
        filters = tensor if tensor.ndim == 4 else tensor[None]
        return filters.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)

    return [convert(torch.tensor(array)) for array in arrays]


def compute_logits(layers: Sequence[Layer], parameters: list[Any], images: FloatArray) -> Any:
    values = torch.from_numpy(images[:, np.newaxis] if images.ndim == 3 else images)
    if values.ndim == 4:
        values = values.permute(0, 3, 1, 2)
    weight_pairs = zip(parameters[::2], parameters[1::2], strict=True)
    for layer in [*layers, Dense(1, "identity")]:
        match layer:
            case Conv2D(stride=stride, padding=padding):
                values = functional.conv2d(values, *next(weight_pairs), stride, padding).relu_()
            case MaxPool2D(size=size):
                values = functional.max_pool2d(values, size)
            case AvgPool2D(size=size):
                values = functional.avg_pool2d(values, size)
            case Conv1D(stride=stride, padding=padding):
                filters, bias = next(weight_pairs)
                values = functional.conv2d(values, filters, bias, (1, stride), (0, padding)).relu_()
            case MaxPool1D(size=size):
                values = functional.max_pool2d(values, (1, size))
            case AvgPool1D(size=size):
                values = functional.avg_pool2d(values, (1, size))
            case Dropout(rate=rate):
                values = functional.dropout(values, rate)
            case Dense(activation=activation):
                weights, bias = next(weight_pairs)
                if values.ndim == 4:
                    values = values.permute(0, 2, 3, 1).flatten(1)
                values = torch.addmm(bias, values, weights)
                if activation == "relu":
                    values = values.relu_()
    return values


def train_epoch(
    layers: Sequence[Layer],
    initial_parameters: list[Array],
    images: FloatArray,
    y: IntArray,
    batch_size: int,
    learning_rate: float,
) -> list[Array]:
    parameters = [tensor.requires_grad_() for tensor in convert_parameters(initial_parameters)]
    optimizer = torch.optim.Adam(parameters, learning_rate, fused=True)
    for start in range(0, len(images), batch_size):
        batch = slice(start, start + batch_size)
        optimizer.zero_grad()
        logits = compute_logits(layers, parameters, images[batch])
        functional.cross_entropy(logits, torch.from_numpy(y[batch])).backward()
        optimizer.step()
    arrays = [tensor.detach().numpy() for tensor in parameters]
    return [
        np.transpose(array, (2, 3, 1, 0)).reshape(initial.shape) if array.ndim == 4 else array
        for array, initial in zip(arrays, initial_parameters, strict=True)
    ]
