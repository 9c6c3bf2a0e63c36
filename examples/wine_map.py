"""Explore the chemical analyses of 178 wines from three cultivars with a self-organizing map.

The data set is UCI Wine (Forina and others), as scikit-learn ships it.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score

import memistor as mm


def fit_som(wines: pd.DataFrame) -> mm.SOM:
    # Proline reaches 1,680 and hue only 1.7, so proline would dominate unscaled distances.
    som = mm.SOM(lattice="hexagonal", standardize=True).fit(wines)
    print(f"{len(wines)} wines on a hexagonal lattice of {som.shape_[0]} x {som.shape_[1]} units")
    print(f"quantization error {som.quantization_error(wines):.2f} standard deviations")
    print(f"topographic error  {som.topographic_error(wines):.1%}")
    return som


def print_clusters(som: mm.SOM, cultivars: pd.Series) -> None:
    clusters = pd.Series(som.cluster(3)[som.labels_], name="cluster")
    print("\nThe clusters match the cultivars, which were not used in training:")
    print(pd.crosstab(cultivars, clusters))


def print_anomalies(som: mm.SOM, wines: pd.DataFrame) -> None:
    scores = som.anomaly_score(wines)
    print("\nThe wines with the highest anomaly scores:")
    for index in np.argsort(-scores)[:3]:
        residuals = (wines.iloc[index] - som.weights_[som.labels_[index]]) / som.scale_
        feature = residuals.abs().idxmax()
        print(f"  wine {index}: score {scores[index]:.1f}, largest residual in {feature}")


def compare_imputation(wines: pd.DataFrame) -> None:
    is_missing = np.random.default_rng(0).random(wines.shape) < 0.15
    incomplete = wines.mask(is_missing)
    imputed_by_method = {
        "the SOM": mm.SOM(standardize=True).fit(incomplete).impute(incomplete),
        "column means": incomplete.fillna(incomplete.mean()),
    }
    print(f"\nMean error of {is_missing.sum()} imputed values, in standard deviations:")
    for method, imputed in imputed_by_method.items():
        errors = ((wines - imputed) / wines.std()).abs().to_numpy()
        print(f"  {errors[is_missing].mean():.2f} with {method}")


def evaluate_classifier(wines: pd.DataFrame, cultivars: pd.Series) -> None:
    accuracy = cross_val_score(mm.SOMClassifier(standardize=True), wines, cultivars).mean()
    print(f"\nCross-validated accuracy of SOMClassifier: {accuracy:.0%}")


def plot_som(som: mm.SOM, wines: pd.DataFrame, cultivars: pd.Series, features: list[str]) -> None:
    _, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 3.6), layout="constrained")
    mm.plot.u_matrix(som, 3, ax=left).set_title("U-matrix and clusters")
    mm.plot.hits(som, wines, ax=middle).set_title("Wines per unit")
    mm.plot.labels(som, wines, cultivars, ax=right).set_title("Cultivars")
    mm.plot.components(som, features)
    plt.show()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="plot only three of the features")
    arguments = parser.parse_args()
    wines, class_indices = load_wine(return_X_y=True, as_frame=True)
    cultivars = class_indices.map(lambda index: f"cultivar {index + 1}").rename("cultivar")
    som = fit_som(wines)
    print_clusters(som, cultivars)
    print_anomalies(som, wines)
    compare_imputation(wines)
    evaluate_classifier(wines, cultivars)
    features = list(wines.columns[:3] if arguments.small else wines.columns)
    plot_som(som, wines, cultivars, features)


if __name__ == "__main__":
    main()
