"""McCulloch-Pitts units, and circuits of them."""

from memistor._threshold_logic.circuit import Circuit, CircuitRun
from memistor._threshold_logic.mcculloch_pitts import McCullochPitts

__all__ = ["Circuit", "CircuitRun", "McCullochPitts"]
