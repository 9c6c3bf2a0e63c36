"""MLP training in JAX, with all epochs compiled as one loop."""

from collections.abc import Callable
from typing import Any

import jax
import optax


def compile_training(
    activation: str, solver: str, learning_rate: float, n_epochs: int
) -> Callable[..., Any]:
    """Return a function of the initial parameters, the batches of samples, and those of labels."""
    activate = getattr(jax.nn, activation)
    if solver == "adam":
        optimizer = optax.adam(learning_rate)
    else:
        optimizer = optax.sgd(learning_rate, 0.9, nesterov=True)

    def compute_loss(parameters: list[Any], inputs: Any, labels: Any) -> Any:
        for weights, bias in zip(parameters[:-2:2], parameters[1::2], strict=False):
            inputs = activate(inputs @ weights + bias)
        logits = inputs @ parameters[-2] + parameters[-1]
        if logits.shape[1] == 1:
            return optax.sigmoid_binary_cross_entropy(logits[:, 0], labels).mean()
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def run_step(state: Any, batch: Any) -> tuple[Any, None]:
        parameters, optimizer_state = state
        gradients = jax.grad(compute_loss)(parameters, *batch)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        return (optax.apply_updates(parameters, updates), optimizer_state), None

    def train(parameters: list[Any], *batches: Any) -> Any:
        def run_epoch(_: int, state: Any) -> Any:
            return jax.lax.scan(run_step, state, batches)[0]

        initial_state = (parameters, optimizer.init(parameters))
        return jax.lax.fori_loop(0, n_epochs, run_epoch, initial_state)[0]

    return jax.jit(train)
