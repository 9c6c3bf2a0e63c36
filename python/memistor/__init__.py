"""The classic neural networks, exact and fast."""

import importlib
from typing import TYPE_CHECKING

from memistor import activations, experiments, layers, losses, patterns, reference
from memistor._associative import (
    BAM,
    BAMRecall,
    BernoulliRBM,
    DenseMemory,
    Hopfield,
    HopfieldMinimization,
    HopfieldRecall,
    HopfieldSimulation,
    ModernHopfield,
    ModernHopfieldRecall,
    ParallelTempering,
)
from memistor._base import load
from memistor._competitive import (
    ART1,
    LVQ,
    SOM,
    Competition,
    Counterpropagation,
    GrowingNeuralGas,
    HammingNet,
    MaxNet,
    MexicanHat,
    MexicanHatRun,
    SOMClassifier,
    SOMClustering,
)
from memistor._config import __version__, get_num_threads, info, set_num_threads
from memistor._feedforward import ConvNetClassifier, ConvNetRegressor, MLPClassifier, MLPRegressor
from memistor._linear import Adaline, AdalineRegressor, HebbNet, Madaline, Perceptron
from memistor._onnx import export_onnx
from memistor._threshold_logic import Circuit, CircuitRun, McCullochPitts
from memistor._training import DivergenceError

__all__ = [
    "ART1",
    "BAM",
    "LVQ",
    "SOM",
    "Adaline",
    "AdalineRegressor",
    "BAMRecall",
    "BernoulliRBM",
    "Circuit",
    "CircuitRun",
    "Competition",
    "ConvNetClassifier",
    "ConvNetRegressor",
    "Counterpropagation",
    "DenseMemory",
    "DivergenceError",
    "GrowingNeuralGas",
    "HammingNet",
    "HebbNet",
    "Hopfield",
    "HopfieldMinimization",
    "HopfieldRecall",
    "HopfieldSimulation",
    "MLPClassifier",
    "MLPRegressor",
    "Madaline",
    "MaxNet",
    "McCullochPitts",
    "MexicanHat",
    "MexicanHatRun",
    "ModernHopfield",
    "ModernHopfieldRecall",
    "ParallelTempering",
    "Perceptron",
    "SOMClassifier",
    "SOMClustering",
    "__version__",
    "activations",
    "experiments",
    "export_onnx",
    "get_num_threads",
    "info",
    "layers",
    "load",
    "losses",
    "patterns",
    "reference",
    "set_num_threads",
]

if TYPE_CHECKING:
    from memistor import benchmark as benchmark
    from memistor import plot as plot
else:

    def __getattr__(name: str) -> object:
        # These modules are slow to import, and matplotlib is optional.
        if name in ("benchmark", "plot"):
            return importlib.import_module(f"memistor.{name}")
        raise AttributeError(f"module 'memistor' has no attribute {name!r}")
