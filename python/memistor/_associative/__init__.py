"""Associative memories: the Hopfield networks, the dense memory, the BAM and the RBM."""

from memistor._associative.bam import BAM, BAMRecall
from memistor._associative.base import HopfieldRecall
from memistor._associative.dense_memory import DenseMemory
from memistor._associative.hopfield import Hopfield
from memistor._associative.modern_hopfield import ModernHopfield, ModernHopfieldRecall
from memistor._associative.optimization import HopfieldMinimization
from memistor._associative.rbm import BernoulliRBM
from memistor._associative.simulation import HopfieldSimulation
from memistor._associative.tempering import ParallelTempering

__all__ = [
    "BAM",
    "BAMRecall",
    "BernoulliRBM",
    "DenseMemory",
    "Hopfield",
    "HopfieldMinimization",
    "HopfieldRecall",
    "HopfieldSimulation",
    "ModernHopfield",
    "ModernHopfieldRecall",
    "ParallelTempering",
]
