"""Plots of models and results. They require matplotlib, which the `plot` extra installs.

Each function takes the model or table as its first argument. A function that draws on one `Axes`
accepts `ax=` and returns the `Axes`; the others return a `Figure` or an animation.
"""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "memistor.plot requires matplotlib; install it with: pip install 'memistor[plot]'",
        name=error.name,
    ) from error

from memistor.plot._associative import recall
from memistor.plot._benchmark import scaling, speedup
from memistor.plot._codebook import codebook
from memistor.plot._energy import energy
from memistor.plot._estimators import decision_regions, loss_curve, weights
from memistor.plot._retrieval import retrieval
from memistor.plot._som import components, hits, labels, u_matrix, unit_values
from memistor.plot._som_clusters import cluster_heatmap, spanning_tree
from memistor.plot._traces import animate_trace

__all__ = [
    "animate_trace",
    "cluster_heatmap",
    "codebook",
    "components",
    "decision_regions",
    "energy",
    "hits",
    "labels",
    "loss_curve",
    "recall",
    "retrieval",
    "scaling",
    "spanning_tree",
    "speedup",
    "u_matrix",
    "unit_values",
    "weights",
]
