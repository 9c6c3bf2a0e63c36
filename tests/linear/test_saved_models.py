"""Format-1 files load and resume training with the results of the release that wrote them."""

import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from helpers import SAVED_MODELS_DIRECTORY

DIRECTORY = SAVED_MODELS_DIRECTORY / "format-1" / "linear"
GENERATOR = runpy.run_path(str(DIRECTORY / "generate_fixtures.py"))


def assert_outputs_match(model, name, stage):
    prefix = f"{name}.{stage}."
    with np.load(DIRECTORY / "expected_outputs.npz") as archive:
        expected = {
            key.removeprefix(prefix): archive[key] for key in archive if key.startswith(prefix)
        }
    actual = GENERATOR["compute_outputs"](name, model)
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        if value.dtype.kind == "f":
            # Other CPUs round differently.
            tolerance = (1e-4 if "float32" in name else 1e-10) * np.abs(value).max()
            assert_allclose(actual[key], value, rtol=0, atol=tolerance, err_msg=key, strict=True)
        else:
            assert_array_equal(actual[key], value, err_msg=key, strict=True)


@pytest.mark.parametrize("resave", [False, True], ids=["original", "resaved"])
@pytest.mark.parametrize("name", sorted(path.stem for path in DIRECTORY.glob("*.safetensors")))
def test_format_1_file_loads_and_resumes(name, resave, tmp_path):
    model = mm.load(DIRECTORY / f"{name}.safetensors")
    if resave:
        model.save(tmp_path / "model.safetensors")
        model = mm.load(tmp_path / "model.safetensors")
    assert_outputs_match(model, name, "loaded")
    GENERATOR["resume_training"](name, model)
    assert_outputs_match(model, name, "resumed")
