"""An MLP and a small ConvNet on Zalando's Fashion-MNIST, with test accuracies of 88% and 90%.

On Debian or Ubuntu, `apt install dataset-fashion-mnist` installs the data in the default directory.
`--small` needs no download: it trains the same networks briefly on scikit-learn's digits.
"""

import argparse
import gzip
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import memistor as mm
from memistor.layers import Conv2D, Dense, Dropout, MaxPool2D


class Dataset(NamedTuple):
    X: np.ndarray
    """Pixel values from 0 to 1."""
    y: np.ndarray


def read_idx_file(path: Path, header_size: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_size)


def load_fashion_split(data_directory: Path, split: str) -> Dataset:
    pixels = read_idx_file(data_directory / f"{split}-images-idx3-ubyte.gz", header_size=16)
    labels = read_idx_file(data_directory / f"{split}-labels-idx1-ubyte.gz", header_size=8)
    return Dataset(pixels.reshape(-1, 28, 28) / np.float32(255), labels)


def load_digits_split(split: slice) -> Dataset:
    digits = load_digits()
    return Dataset(digits.images[split].astype(np.float32) / 16, digits.target[split])


def flatten_images(dataset: Dataset) -> Dataset:
    return Dataset(dataset.X.reshape(len(dataset.X), -1), dataset.y)


def train_and_evaluate(
    model: mm.MLPClassifier | mm.ConvNetClassifier, train_set: Dataset, test_set: Dataset
) -> None:
    start_time = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(train_set.X, train_set.y)
    seconds = time.perf_counter() - start_time
    accuracy = model.score(test_set.X, test_set.y)
    name = type(model).__name__
    print(f"{name}: test accuracy {accuracy:.2%}, {model.n_iter_} epochs in {seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--small", action="store_true", help="use the 8 x 8 digits")
    args = parser.parse_args()
    if args.small:
        train_set = load_digits_split(slice(1400))
        test_set = load_digits_split(slice(1400, None))
    elif args.data.is_dir():
        train_set = load_fashion_split(args.data, "train")
        test_set = load_fashion_split(args.data, "t10k")
    else:
        parser.error(f"{args.data} is not a directory; install dataset-fashion-mnist or set --data")
    common_params = {"batch_size": 64, "random_state": 0, "verbose": not args.small}

    mlp = mm.MLPClassifier(
        (256, 128, 100), dropout=0.1, max_iter=25, early_stopping=True, **common_params
    )
    train_and_evaluate(mlp, flatten_images(train_set), flatten_images(test_set))

    layers = [
        Conv2D(16, 3, padding="same"),
        MaxPool2D(2),
        Conv2D(32, 3, padding="same"),
        MaxPool2D(2),
        Dense(128),
        Dropout(0.3),
    ]
    convnet = mm.ConvNetClassifier(layers, max_iter=8, **common_params)
    train_and_evaluate(convnet, train_set, test_set)


if __name__ == "__main__":
    main()
