"""Multilayer perceptrons and convolutional networks, trained by backpropagation."""

from memistor._feedforward.convnet import ConvNetClassifier, ConvNetRegressor
from memistor._feedforward.mlp import MLPClassifier, MLPRegressor

__all__ = ["ConvNetClassifier", "ConvNetRegressor", "MLPClassifier", "MLPRegressor"]
