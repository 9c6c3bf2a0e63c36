"""Single-layer networks that update their weights after each sample."""

from memistor._linear.adaline import Adaline, AdalineRegressor
from memistor._linear.hebb import HebbNet
from memistor._linear.madaline import Madaline
from memistor._linear.perceptron import Perceptron

__all__ = ["Adaline", "AdalineRegressor", "HebbNet", "Madaline", "Perceptron"]
