"""A file of each model in each format loads, predicts and resumes training as when it was written.

`SAVED_VARIANTS` covers the less common kinds of fitted state, and each family's
`test_saved_models.py` does so for format 1.
"""

import json
import re

import numpy as np
import pytest
import safetensors
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from helpers import ROOT, SAVED_MODELS_DIRECTORY
from memistor._serialization import FORMAT_VERSION
from model_cases import MODEL_CASES
from saved_variants import SAVED_VARIANTS

PATHS = sorted(SAVED_MODELS_DIRECTORY.glob("format-*/*.safetensors"))
VARIANT_PATHS = sorted(SAVED_MODELS_DIRECTORY.glob("format-*/variants/*.safetensors"))


def assert_outputs_match(actual, expected):
    if expected.dtype.kind == "f":
        # Other CPUs round differently.
        tolerance = 1000 * np.finfo(expected.dtype).eps
        atol = tolerance * np.abs(expected).mean()
        assert_allclose(actual, expected, rtol=tolerance, atol=atol, strict=True)
    else:
        assert_array_equal(actual, expected, strict=True)


def test_current_format_has_a_file_for_each_model():
    names = {path.stem for path in PATHS if path.parent.name == f"format-{FORMAT_VERSION}"}
    assert names == MODEL_CASES.keys()


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_saved_model_predicts_and_resumes_training(path):
    model = mm.load(path)
    case = MODEL_CASES[path.stem]
    with np.load(path.with_name("expected_outputs.npz")) as archive:
        queries = archive[f"{path.stem} queries"]
        assert_outputs_match(case.predict(model, queries), archive[path.stem])
    if hasattr(model, "partial_fit"):
        model.partial_fit(queries, case.make_targets(len(queries)))
        with np.load(path.with_name("resumed_outputs.npz")) as archive:
            assert_outputs_match(case.predict(model, queries), archive[path.stem])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("path", VARIANT_PATHS, ids=lambda path: path.stem)
def test_saved_variant_reproduces_outputs(path):
    actual = SAVED_VARIANTS[path.stem].compute_outputs(mm.load(path))
    with np.load(path.with_name("expected_outputs.npz")) as archive:
        assert_outputs_match(np.asarray(actual), archive[path.stem])


def iter_populated_keys(value, key):
    if value is None or value == []:
        return
    yield key
    if isinstance(value, list):
        for item in value:
            yield from iter_populated_keys(item, f"{key}.N")
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from iter_populated_keys(item, f"{key}.{name}" if key else name)


def test_every_documented_key_has_a_value_in_some_file():
    keys_by_class = {name: set() for name in MODEL_CASES}
    for path in SAVED_MODELS_DIRECTORY.glob(f"format-{FORMAT_VERSION}/**/*.safetensors"):
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
        keys = iter_populated_keys(json.loads(metadata["state"]), "")
        keys_by_class[metadata["class"]].update(keys)
    page = (ROOT / "docs" / "serialization.md").read_text("utf-8")
    tables = re.findall(r"^### (.+)\n\n((?:\|.+\n)+)", page, re.MULTILINE)
    assert tables
    for class_names, table in tables:
        populated_keys = set().union(*(keys_by_class[name] for name in class_names.split(", ")))
        documented_keys = set(re.findall(r"^\| `(.+?)`", table, re.MULTILINE))
        assert documented_keys - populated_keys == set(), class_names
