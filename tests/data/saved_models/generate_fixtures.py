"""Write a file of each model and each variant in the current format, with its expected outputs.

Run it from `tests/`: `python -m data.saved_models.generate_fixtures`. It adds the models that have
no file yet. Never change or delete a file that has been released.
"""

import warnings
from pathlib import Path

import numpy as np

from memistor._serialization import FORMAT_VERSION
from model_cases import MODEL_CASES
from saved_variants import SAVED_VARIANTS

OUTPUT_DIRECTORY = Path(__file__).with_name(f"format-{FORMAT_VERSION}")


def update_archive(path, arrays):
    if path.exists():
        with np.load(path) as archive:
            arrays = dict(archive) | arrays
    np.savez_compressed(path, **arrays)


def write_models():
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    expected_outputs = {}
    resumed_outputs = {}
    for name, case in MODEL_CASES.items():
        path = OUTPUT_DIRECTORY / f"{name}.safetensors"
        if path.exists():
            continue
        model = case.fit_model()
        model.save(path)
        queries = case.make_samples(8, seed=1).astype(np.int8)
        expected_outputs[f"{name} queries"] = queries
        expected_outputs[name] = case.predict(model, queries)
        if hasattr(model, "partial_fit"):
            model.partial_fit(queries, case.make_targets(len(queries)))
            resumed_outputs[name] = case.predict(model, queries)
    update_archive(OUTPUT_DIRECTORY / "expected_outputs.npz", expected_outputs)
    update_archive(OUTPUT_DIRECTORY / "resumed_outputs.npz", resumed_outputs)


def write_variants():
    directory = OUTPUT_DIRECTORY / "variants"
    directory.mkdir(exist_ok=True)
    expected_outputs = {}
    for name, variant in SAVED_VARIANTS.items():
        path = directory / f"{name}.safetensors"
        if not path.exists():
            model = variant.fit_model()
            model.save(path)
            expected_outputs[name] = variant.compute_outputs(model)
    update_archive(directory / "expected_outputs.npz", expected_outputs)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write_models()
    write_variants()
