"""The Mexican hat network."""

from ._types import Array


def run(
    activations: Array,
    *,
    excitatory_radius: int = 1,
    inhibitory_radius: int = 2,
    excitation: float = 0.6,
    inhibition: float = -0.4,
    max_activation: float = 2.0,
    max_iter: int = 10,
) -> Array:
    """Return each row of `activations` after `max_iter` steps. Units beyond the ends are 0."""
    a = activations.astype(float)
    for _ in range(max_iter):
        net = excitation * a
        for distance in range(1, inhibitory_radius + 1):
            weight = excitation if distance <= excitatory_radius else inhibition
            net[:, distance:] += weight * a[:, :-distance]
            net[:, :-distance] += weight * a[:, distance:]
        a = net.clip(0, max_activation)
    return a
