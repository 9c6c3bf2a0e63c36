"""Reference implementations of each algorithm in a few lines of NumPy.

They are the test oracle, the benchmark baseline, and a readable statement of each algorithm. They
do not validate input or import the rest of memistor, and no model calls them.
"""

from . import (
    activations,
    annealing,
    art1,
    bam,
    convolution,
    counterpropagation,
    dense_memory,
    hamming,
    hopfield,
    levenberg_marquardt,
    linear,
    losses,
    lvq,
    maxnet,
    mcculloch_pitts,
    mexican_hat,
    mlp,
    modern_hopfield,
    neural_gas,
    rbm,
    sampling,
    som,
)

__all__ = [
    "activations",
    "annealing",
    "art1",
    "bam",
    "convolution",
    "counterpropagation",
    "dense_memory",
    "hamming",
    "hopfield",
    "levenberg_marquardt",
    "linear",
    "losses",
    "lvq",
    "maxnet",
    "mcculloch_pitts",
    "mexican_hat",
    "mlp",
    "modern_hopfield",
    "neural_gas",
    "rbm",
    "sampling",
    "som",
]
