"""Competitive networks, in which the unit that best matches a sample determines the result."""

from memistor._competitive.art1 import ART1
from memistor._competitive.counterpropagation.estimator import Counterpropagation
from memistor._competitive.hamming import HammingNet
from memistor._competitive.lvq import LVQ
from memistor._competitive.maxnet import Competition, MaxNet
from memistor._competitive.mexican_hat import MexicanHat, MexicanHatRun
from memistor._competitive.neural_gas import GrowingNeuralGas
from memistor._competitive.som.classifier import SOMClassifier
from memistor._competitive.som.cluster_estimator import SOMClustering
from memistor._competitive.som.estimator import SOM

__all__ = [
    "ART1",
    "LVQ",
    "SOM",
    "Competition",
    "Counterpropagation",
    "GrowingNeuralGas",
    "HammingNet",
    "MaxNet",
    "MexicanHat",
    "MexicanHatRun",
    "SOMClassifier",
    "SOMClustering",
]
