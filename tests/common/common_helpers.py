"""Parametrization over the model cases, and shared operations on models."""

import pytest

import memistor as mm
from model_cases import MODEL_CASES

ignore_convergence = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def parametrize_models(predicate=lambda case: True):
    """Run a test with the argument `case` for each model case that satisfies `predicate`."""
    cases = {name: case for name, case in MODEL_CASES.items() if predicate(case)}
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def parametrize_models_with(attribute):
    return parametrize_models(lambda case: hasattr(case.create_model(), attribute))


def save_and_load(model, directory):
    path = directory / "model.safetensors"
    model.save(path)
    return mm.load(path)
