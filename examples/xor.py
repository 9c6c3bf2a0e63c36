"""XOR is not linearly separable, so no single-layer network computes it.

The perceptron never converges on it, and the Adaline converges to a wrong answer. A circuit of
McCulloch-Pitts units and a network trained by backpropagation both solve it.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning

import memistor as mm

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
y = np.array([0, 1, 1, 0])


@dataclass(frozen=True)
class Result:
    name: str
    predict: Callable[[np.ndarray], np.ndarray]
    summary: str


def train_perceptron() -> Result:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = mm.Perceptron(random_state=0).fit(X, y)
    summary = f"{model.loss_curve_[-1]:.0f} errors in epoch {model.n_iter_}"
    return Result("Perceptron", model.predict, summary)


def train_adaline() -> Result:
    model = mm.Adaline(learning_rate=0.1, shuffle=False, random_state=0).fit(X, y)
    max_net_input = np.abs(model.decision_function(X)).max()
    return Result("Adaline", model.predict, f"converged with |net input| <= {max_net_input:.1f}")


def build_circuit() -> Result:
    circuit = mm.Circuit(inputs=["a", "b"])
    circuit.add("a_only", {"a": 2, "b": -1}, threshold=2)
    circuit.add("b_only", {"a": -1, "b": 2}, threshold=2)
    circuit.add("either", {"a_only": 2, "b_only": 2}, threshold=2)

    def predict(points: np.ndarray) -> np.ndarray:
        # The circuit takes binary inputs, so round each point to the nearest corner.
        signals = {"a": points[:, :1] > 0.5, "b": points[:, 1:] > 0.5}
        return circuit.run(signals, n_steps=3)["either"][:, -1]

    return Result("Circuit", predict, "fixed weights")


def train_mlp() -> Result:
    model = mm.MLPClassifier(
        hidden_layer_sizes=4,
        activation="tanh",
        solver="sgd",
        alpha=0,
        batch_size=1,
        learning_rate_init=0.05,
        max_iter=2000,
        random_state=0,
    )
    model.fit(X, y)
    return Result("Backpropagation", model.predict, f"converged in {model.n_iter_} epochs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="write a low-resolution image")
    dpi = 40 if parser.parse_args().small else 120

    results = [train_perceptron(), train_adaline(), build_circuit(), train_mlp()]
    figure, axes = plt.subplots(1, len(results), figsize=(14, 3.8), layout="constrained")
    for result, ax in zip(results, axes, strict=True):
        correct_count = (result.predict(X) == y).sum()
        title = f"{result.name}: {correct_count} of {len(y)} correct"
        print(f"{title}, {result.summary}")
        mm.plot.decision_regions(result.predict, X, y, ax=ax)
        ax.set_title(f"{title}\n{result.summary}")
    figure.savefig("xor.png", dpi=dpi)
    print("Wrote xor.png")


if __name__ == "__main__":
    main()
