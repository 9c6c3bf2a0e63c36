"""Format-1 files load with the results of the release that wrote them."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import memistor as mm

DIRECTORY = Path(__file__).parents[1] / "data" / "saved_models" / "format-1" / "threshold_logic"
GENERATOR = runpy.run_path(str(DIRECTORY / "generate_fixtures.py"))


def assert_outputs_match(model, prefix):
    with np.load(DIRECTORY / "expected_outputs.npz") as archive:
        expected = {
            key.removeprefix(prefix): archive[key] for key in archive if key.startswith(prefix)
        }
    actual = GENERATOR["compute_outputs"](model)
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        assert_array_equal(actual[key], value, err_msg=key, strict=True)


@pytest.mark.parametrize("resave", [False, True], ids=["original", "resaved"])
@pytest.mark.parametrize("name", sorted(path.stem for path in DIRECTORY.glob("*.safetensors")))
def test_format_1_file_loads_and_accepts_more_units(name, resave, tmp_path):
    model = mm.load(DIRECTORY / f"{name}.safetensors")
    if resave:
        model.save(tmp_path / "model.safetensors")
        model = mm.load(tmp_path / "model.safetensors")
    assert_outputs_match(model, f"{name}.loaded.")
    GENERATOR["extend_circuit"](model)
    assert_outputs_match(model, f"{name}.resumed.")
