"""Format-1 files load and resume training with the results of the release that wrote them."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm

DIRECTORY = Path(__file__).parents[1] / "data" / "saved_models" / "format-1" / "associative"
GENERATOR = runpy.run_path(str(DIRECTORY / "generate_fixtures.py"))


def assert_outputs_match(name, model, stage):
    prefix = f"{name}.{stage}."
    with np.load(DIRECTORY / "expected_outputs.npz") as archive:
        expected = {
            key.removeprefix(prefix): archive[key] for key in archive if key.startswith(prefix)
        }
    actual = GENERATOR["compute_outputs"](name, model)
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        if value.dtype.kind == "f":
            assert_allclose(actual[key], value, atol=1e-11, rtol=1e-11, err_msg=key, strict=True)
        else:
            assert_array_equal(actual[key], value, err_msg=key, strict=True)


@pytest.mark.parametrize("resave", [False, True], ids=["original", "resaved"])
@pytest.mark.parametrize("name", sorted(path.stem for path in DIRECTORY.glob("*.safetensors")))
def test_format_1_file_loads_and_resumes(name, resave, tmp_path):
    model = mm.load(DIRECTORY / f"{name}.safetensors")
    if resave:
        model.save(tmp_path / "model.safetensors")
        model = mm.load(tmp_path / "model.safetensors")
    assert_outputs_match(name, model, "loaded")
    GENERATOR["resume_training"](name, model)
    assert_outputs_match(name, model, "resumed")


def test_format_1_file_keeps_column_names():
    hopfield = mm.load(DIRECTORY / "hebb_column_labels.safetensors")
    assert hopfield.column_labels_.tolist() == list(range(21, 0, -1))
    bam = mm.load(DIRECTORY / "bam_column_names.safetensors")
    assert bam.feature_names_in_.tolist() == [f"unit {index}" for index in range(21)]
    _, Y = GENERATOR["make_bam_pairs"]("bam_column_names", bam, 2, 11)
    with pytest.raises(ValueError, match="column"):
        bam.recall(y=Y.iloc[:, ::-1])
