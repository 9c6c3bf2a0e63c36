"""`save` and `load`: what a file preserves, and which files are rejected."""

import copy
import datetime
import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import memistor as mm
from common.common_helpers import (
    ignore_convergence,
    parametrize_models,
    parametrize_models_with,
    save_and_load,
)
from helpers import SAVED_MODELS_DIRECTORY
from memistor._serialization import format_v1, format_v2, read_model_file
from model_cases import make_labels

pytestmark = ignore_convergence

CORNERS = [[1, 1], [1, -1], [-1, 1], [-1, -1]]


@pytest.fixture
def path(tmp_path):
    """The path of a saved perceptron."""
    mm.Perceptron().fit(CORNERS, [1, 0, 0, 0]).save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def write_with_valid_checksum(path, metadata, tensors):
    if metadata["format"] == "1":
        checksum = format_v1.compute_checksum(metadata)
    else:
        checksum = format_v2.compute_checksum(metadata, tensors)
    safetensors.numpy.save_file(tensors, path, metadata | {"crc32": checksum})


def rewrite_file(path, tensors=(), **metadata):
    """Replace tensors and metadata values, and update the checksum."""
    model_file = read_model_file(path)
    write_with_valid_checksum(
        path, model_file.metadata | metadata, model_file.tensors | dict(tensors)
    )


def update_state(path, section=None, **values):
    state = json.loads(read_model_file(path).metadata["state"])
    (state[section] if section else state).update(values)
    rewrite_file(path, state=json.dumps(state))


def replace_bytes(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))


def iter_record_keys(record, prefix=()):
    """Yield the path of each key of each nested record."""
    if isinstance(record, dict) and not any(key.startswith("$") for key in record):
        for key, value in record.items():
            yield (*prefix, key)
            yield from iter_record_keys(value, (*prefix, key))


@parametrize_models()
def test_unfitted_model_round_trips(case, tmp_path):
    assert repr(save_and_load(case.create_model(), tmp_path)) == repr(case.create_model())


@parametrize_models()
def test_equal_models_give_equal_bytes(case, tmp_path):
    case.fit_model().save(tmp_path / "first")
    case.fit_model().save(tmp_path / "second")
    mm.load(tmp_path / "first").save(tmp_path / "resaved")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


@parametrize_models_with("fit")
def test_load_rejects_each_tensor_with_wrong_shape(case, path):
    case.fit_model().save(path)
    model_file = read_model_file(path)
    for name, tensor in model_file.tensors.items():
        # Generator states and string buffers are decoded as flat sequences.
        if "rng" in name or name.endswith(".data"):
            continue
        tensors = model_file.tensors | {name: tensor[np.newaxis, np.newaxis]}
        write_with_valid_checksum(path, model_file.metadata, tensors)
        with pytest.raises(ValueError, match="Cannot load"):  # noqa: PT012
            mm.load(path)
            pytest.fail(f"{name} has no shape constraint")


@parametrize_models_with("fit")
def test_save_rejects_each_public_array_with_wrong_shape(case, path):
    model = case.fit_model()
    for name, value in vars(model).items():
        if name.endswith("_") and isinstance(value, np.ndarray):
            invalid_model = copy.copy(model)
            setattr(invalid_model, name, value[np.newaxis])
            with pytest.raises(ValueError, match="must"):
                invalid_model.save(path)


@parametrize_models_with("fit")
def test_load_rejects_each_missing_key(case, path):
    model = case.fit_model()
    model.save(path)
    model_file = read_model_file(path)
    optional_keys = {name.strip("_") for name in model._get_schema().optional_names}
    for *parent_keys, key in iter_record_keys(json.loads(model_file.metadata["state"])):
        if key in optional_keys or (key == "model" and not parent_keys):
            continue
        state = record = json.loads(model_file.metadata["state"])
        for parent_key in parent_keys:
            record = record[parent_key]
        del record[key]
        state_text = json.dumps(state)
        tensors = {
            name: tensor for name, tensor in model_file.tensors.items() if f'"{name}"' in state_text
        }
        write_with_valid_checksum(path, model_file.metadata | {"state": state_text}, tensors)
        with pytest.raises(ValueError, match=f"missing.*{key}"):
            mm.load(path)


@pytest.mark.parametrize(
    "y",
    [
        np.array(["é", "b\ud800"]),
        np.array(["", "b\0"], object),
        np.array([b"a", b"b"]),
        np.array([True, False]),
        np.array([2**63, 1], np.uint64),
        np.array([2**70, 1], object),
        np.array([1.0, 2.0], np.float32),
        np.array(["2024-01-01", "2024-02-29"], "datetime64[D]"),
        np.array([datetime.date(1, 1, 1), datetime.date(2024, 2, 29)]),
        np.array([datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 1, microsecond=1)]),
        np.array([datetime.datetime(2024, 1, day, tzinfo=datetime.UTC) for day in (1, 2)]),
        np.array([Path("a/b.png"), Path("a/c.png")]),
    ],
    ids=lambda y: f"{y.dtype.str}-{type(y.item(0)).__name__}",
)
def test_labels_keep_their_type(y, tmp_path):
    model = save_and_load(mm.HebbNet().fit([[1], [-1]], y), tmp_path)
    predictions = model.predict([[1], [-1]])
    assert_array_equal(predictions, y, strict=True)
    assert type(predictions.item(0)) is type(y.item(0))


@parametrize_models(lambda case: case.make_targets is make_labels)
@pytest.mark.parametrize("time_zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("container", [pd.Series, list])
def test_date_labels_round_trip(case, time_zone, container, tmp_path):
    X = case.make_samples()
    y = container(pd.date_range("2024-01-01", periods=3, tz=time_zone).repeat(10))
    model = case.create_model().fit(X, y)
    assert_array_equal(save_and_load(model, tmp_path).predict(X), model.predict(X), strict=True)


def test_string_labels_are_not_stored_in_the_header(path):
    labels = [f"label-{index}" for index in range(1000)]
    mm.HebbNet().fit(np.ones((1000, 1)), labels).save(path)
    assert "label-" not in json.dumps(read_model_file(path).metadata)


def test_parameters_keep_their_types_in_strict_json(path):
    init = [(np.eye(2, dtype=np.float32), np.zeros(2))]
    rng = np.random.default_rng(0)
    mm.MLPClassifier(
        (),
        init=init,
        random_state=rng,
        class_weight={0: 1, 7: 9.5},
        n_iter_no_change=np.inf,
        callback=print,
    ).save(path)
    json.loads(read_model_file(path).metadata["params"], parse_constant=pytest.fail)
    model = mm.load(path)
    assert model.hidden_layer_sizes == ()
    assert model.class_weight == {0: 1, 7: 9.5}
    assert model.n_iter_no_change == np.inf
    assert model.callback is None
    assert_array_equal(model.init[0][0], init[0][0], strict=True)
    assert model.random_state.random() == rng.random()


CORRUPTIONS = [
    (lambda path: path.write_bytes(path.read_bytes()[:-3]), "incomplete"),
    (lambda path: path.write_bytes(b""), "too small"),
    (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\x55"), "checksum"),
    (lambda path: replace_bytes(path, b'"threshold\\": 0.0', b'"threshold\\": 1.0'), "checksum"),
    (lambda path: safetensors.numpy.save_file({"x": np.ones(1)}, path), "missing key 'format'"),
    (lambda path: rewrite_file(path, **{"class": "Transformer"}), "'Transformer' is unknown"),
    (lambda path: rewrite_file(path, **{"class": "load"}), "'load' is unknown"),
    (lambda path: rewrite_file(path, **{"class": "MaxNet"}), "unexpected keyword"),
    (lambda path: rewrite_file(path, params=json.dumps({"threshold": -1})), "threshold must be"),
]
FORMAT_1_CORRUPTIONS = [
    (lambda path: rewrite_file(path, {"coef_": np.ones((1, 3))}), r"coef_ is .* shape \(1, 3\)"),
    (lambda path: rewrite_file(path, state=json.dumps({"n_features_in_": 2})), "_weights"),
    (lambda path: update_state(path, predict=2), "unknown keys.*predict"),
]
FORMAT_2_CORRUPTIONS = [
    (lambda path: rewrite_file(path, format="3"), "newer than 2; upgrade"),
    (lambda path: rewrite_file(path, {"model.coef": np.ones((1, 3))}), r"coef_ must .* \(1, 3\)"),
    (lambda path: rewrite_file(path, {"model.bias": np.ones(1)}), "unknown tensors.*model.bias"),
    (lambda path: rewrite_file(path, author="me"), "unknown keys.*author"),
    (lambda path: update_state(path, extra={}), "unknown keys.*extra"),
    (lambda path: update_state(path, "model", predict=2), "unknown keys.*predict"),
    (lambda path: update_state(path, "training", momentum=2), "unknown keys.*momentum"),
    (lambda path: update_state(path, "training", seed="1"), "seed must be of type int"),
    (lambda path: update_state(path, "training", seed={"$code": "1"}), r"\$code"),
]


@pytest.mark.parametrize(("corrupt_file", "expected_message"), CORRUPTIONS + FORMAT_1_CORRUPTIONS)
def test_invalid_format_1_file_error_names_path_and_cause(path, corrupt_file, expected_message):
    shutil.copyfile(SAVED_MODELS_DIRECTORY / "format-1" / "Perceptron.safetensors", path)
    corrupt_file(path)
    with pytest.raises(ValueError, match=f"{path.name}.*{expected_message}"):
        mm.load(path)


@pytest.mark.parametrize(("corrupt_file", "expected_message"), CORRUPTIONS + FORMAT_2_CORRUPTIONS)
def test_invalid_format_2_file_error_names_path_and_cause(path, corrupt_file, expected_message):
    corrupt_file(path)
    with pytest.raises(ValueError, match=f"{path.name}.*{expected_message}"):
        mm.load(path)


def test_format_1_file_keeps_user_defined_attribute(path):
    shutil.copyfile(SAVED_MODELS_DIRECTORY / "format-1" / "Perceptron.safetensors", path)
    update_state(path, note_="first run")
    model = mm.load(path)
    assert model.note_ == "first run"
    with pytest.raises(ValueError, match=r"unknown keys \['note_'\]"):
        model.save(path)


def test_missing_file_or_directory_error_names_the_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="nonexistent"):
        mm.load(tmp_path / "nonexistent")
    with pytest.raises(FileNotFoundError, match="nonexistent"):
        mm.MaxNet().save(tmp_path / "nonexistent" / "model")


def test_failed_save_preserves_existing_file(path, monkeypatch):
    def raise_disk_full(_descriptor):
        raise OSError(28, "No space left on device")

    original_content = path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        mm.MaxNet().save(path)
    assert path.read_bytes() == original_content
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX permissions")
def test_save_applies_existing_permissions_before_writing(path, monkeypatch):
    modes = []
    path.chmod(0o600)
    monkeypatch.setattr(os, "fsync", lambda descriptor: modes.append(os.fstat(descriptor).st_mode))
    mm.MaxNet().save(path)
    assert list(map(stat.S_IMODE, [*modes, path.stat().st_mode])) == [0o600, 0o600]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="requires FIFOs")
def test_save_to_fifo_raises_and_keeps_it(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(ValueError, match="regular file"):
        mm.MaxNet().save(tmp_path / "fifo")
    assert [path.is_fifo() for path in tmp_path.iterdir()] == [True]


def test_large_save_is_interruptible_between_chunks(path, monkeypatch):
    synced_sizes = []

    def interrupt_sync(descriptor):
        synced_sizes.append(os.fstat(descriptor).st_size)
        raise KeyboardInterrupt

    original_content = path.read_bytes()
    model = mm.HammingNet(packed=True).fit(np.zeros((1000, 100_000), np.uint8))
    monkeypatch.setattr(os, "fsync", interrupt_sync)
    with pytest.raises(KeyboardInterrupt):
        model.save(path)
    assert synced_sizes[0] < 50_000_000
    assert path.read_bytes() == original_content
    assert list(path.parent.iterdir()) == [path]


@parametrize_models()
def test_file_has_the_layout_of_the_safetensors_writer(case, path):
    case.fit_model().save(path)
    model_file = read_model_file(path)
    expected_size = len(safetensors.numpy.save(model_file.tensors, model_file.metadata))
    # The order of the tensors changes the digits of their offsets, and the header is padded to 8.
    assert path.stat().st_size - expected_size in (-8, 0, 8)


def test_loaded_model_is_writable_and_independent_of_its_file(path):
    model = mm.load(path)
    path.write_bytes(b"")
    model.coef_ *= -1
    model.intercept_ *= -1
    assert_array_equal(model.predict(CORNERS), [0, 1, 1, 1])


def test_saving_a_subclass_raises(path):
    with pytest.raises(ValueError, match="use pickle"):
        type("MaxNet", (mm.MaxNet,), {})().save(path)
