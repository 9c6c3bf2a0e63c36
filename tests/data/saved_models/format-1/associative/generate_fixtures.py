"""Write the format-1 files of the associative family, and their expected outputs.

The files in this directory were written with memistor at commit e0b3d86. Never regenerate them.
The tests import `compute_outputs` and `resume_training` to repeat the queries on the loaded models.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

import memistor as mm

DIRECTORY = Path(__file__).parent
N_UNITS = 21
N_OUTPUTS = 11


def make_rows(n_rows, n_columns, coding, multiplier):
    """Return pseudorandom rows from integer arithmetic, independent of any library's generator."""
    indices = np.arange(n_rows * n_columns).reshape(n_rows, n_columns)
    bits = ((indices + 5) ** 3 * multiplier % 1009 % 2).astype(np.int8)
    return bits if coding == "binary" else 2 * bits - 1


def add_column_labels(model, X):
    labels = getattr(model, "feature_names_in_", getattr(model, "column_labels_", None))
    return X if labels is None else pd.DataFrame(X, columns=labels)


def create_models():
    bipolar = make_rows(5, N_UNITS, "bipolar", 3)
    binary = make_rows(5, N_UNITS, "binary", 3)
    bipolar_y = make_rows(5, N_OUTPUTS, "bipolar", 7)
    binary_y = make_rows(5, N_OUTPUTS, "binary", 7)
    named = pd.DataFrame(bipolar).add_prefix("unit ")
    numbered = pd.DataFrame(bipolar, columns=range(N_UNITS, 0, -1))
    named_y = pd.DataFrame(bipolar_y).add_prefix("output ")
    thresholds = np.linspace(-0.3, 0.3, N_UNITS)
    rng = np.random.default_rng(0)
    upper = np.triu(rng.normal(size=(N_UNITS, N_UNITS)) * (rng.random((N_UNITS, N_UNITS)) < 0.3), 1)
    couplings = upper + upper.T

    def fit_in_batches(model, *arrays):
        for rows in slice(0, 2), slice(2, 3), slice(3, 5):
            model.partial_fit(*(array[rows] for array in arrays))
        return model

    return {
        "hebb_binary": mm.Hopfield(
            threshold=1, normalize=False, units="binary", external_input=True, ties="on"
        ).fit(binary),
        "hebb_thresholds": fit_in_batches(mm.Hopfield(threshold=thresholds), bipolar),
        "hebb_feature_names": mm.Hopfield(random_state=np.random.default_rng(1)).fit(named),
        "hebb_column_labels": mm.Hopfield(threshold=thresholds.tolist()).fit(numbered),
        "storkey": fit_in_batches(mm.Hopfield(rule="storkey", threshold=0.05), bipolar),
        "pseudoinverse": fit_in_batches(mm.Hopfield(rule="pseudoinverse", ties="off"), binary),
        "storkey_then_set_params": mm.Hopfield(rule="storkey")
        .fit(bipolar)
        .set_params(rule="pseudoinverse", coding="binary"),
        "dense_couplings": mm.Hopfield.from_weights(couplings + np.eye(N_UNITS), thresholds),
        "dense_couplings_feature_names": mm.Hopfield.from_weights(
            pd.DataFrame(couplings, columns=named.columns), external_input=True, normalize=True
        ),
        "sparse_couplings": mm.Hopfield.from_weights(
            scipy.sparse.csr_array(couplings), 0.1, units="binary"
        ),
        "sparse_couplings_all_zero": mm.Hopfield.from_weights(
            scipy.sparse.csr_array((N_UNITS, N_UNITS)), thresholds
        ),
        "hopfield_unfitted": mm.Hopfield(rule="storkey", ties="on", random_state=4),
        "dense_memory_binary": fit_in_batches(mm.DenseMemory(degree=5, ties="off"), binary),
        "dense_memory_feature_names": mm.DenseMemory().fit(named),
        "bam_mixed_codings": fit_in_batches(mm.BAM(threshold=1, ties="on"), binary, bipolar_y),
        "bam_thresholds": mm.BAM(threshold=(10 * thresholds, -1.5), units="binary").fit(
            bipolar, binary_y
        ),
        "bam_column_names": mm.BAM().fit(named, named_y),
        "bam_unfitted": mm.BAM(ties="off"),
    }


def make_bam_pairs(name, model, n_rows, multiplier):
    x_coding, y_coding = getattr(model, "codings_", ("bipolar", "bipolar"))
    X = add_column_labels(model, make_rows(n_rows, N_UNITS, x_coding, multiplier))
    Y = make_rows(n_rows, N_OUTPUTS, y_coding, multiplier + 2)
    return X, pd.DataFrame(Y).add_prefix("output ") if name == "bam_column_names" else Y


def compute_outputs(name, model):
    """Return the results of every query by name, or nothing if `model` is not fitted."""
    if not hasattr(model, "n_features_in_"):
        return {}
    if isinstance(model, mm.BAM):
        X, Y = make_bam_pairs(name, model, 6, 11)
        result = model.recall(y=Y)
        return {
            "weights": model.weights_,
            "codings": np.array(model.codings_),
            "predict": model.predict(X),
            "recall_x": result.x,
            "recall_energy": result.energy,
        }
    cues = add_column_labels(model, make_rows(6, N_UNITS, model.coding_, 11))
    result = model.recall(cues, random_state=0 if model.random_state is None else None)
    outputs = {"recall_states": result.states, "recall_energy": result.energy}
    if hasattr(model, "patterns_"):
        outputs["patterns"] = model.patterns_
    if isinstance(model, mm.Hopfield):
        outputs["weights"] = scipy.sparse.csr_array(model.weights_).toarray()
        outputs["is_sparse"] = np.array(scipy.sparse.issparse(model.weights_))
        outputs["simulate_energy"] = model.simulate(cues, n_sweeps=3, random_state=0).energy
    return outputs


def resume_training(name, model):
    """Store two more patterns. A network built from couplings has none, so it is left as is."""
    if isinstance(model, mm.BAM):
        model.partial_fit(*make_bam_pairs(name, model, 2, 17))
    elif "couplings" not in name:
        X = make_rows(2, N_UNITS, getattr(model, "coding_", "bipolar"), 17)
        model.partial_fit(add_column_labels(model, X))


def main():
    expected = {}
    for name, model in create_models().items():
        model.save(DIRECTORY / f"{name}.safetensors")
        for key, value in compute_outputs(name, model).items():
            expected[f"{name}.loaded.{key}"] = value
        resume_training(name, model)
        for key, value in compute_outputs(name, model).items():
            expected[f"{name}.resumed.{key}"] = value
    np.savez_compressed(DIRECTORY / "expected_outputs.npz", **expected)


if __name__ == "__main__":
    main()
