"""Cluster generated cytometry data in an AnnData object with a self-organizing map."""

import argparse

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import memistor as mm

MARKERS = ["CD3", "CD4", "CD8", "CD14", "CD16", "CD19", "CD56"]
# The fraction of the cells in each population, and the markers that it expresses.
POPULATIONS = {
    "CD4 T cell": (0.40, ["CD3", "CD4"]),
    "CD8 T cell": (0.22, ["CD3", "CD8"]),
    "monocyte": (0.18, ["CD4", "CD14"]),
    "B cell": (0.10, ["CD19"]),
    "NK cell": (0.07, ["CD16", "CD56"]),
    "NKT cell": (0.03, ["CD3", "CD56"]),
}
ARCSINH_COFACTOR = 150


def generate_cells(n_cells: int) -> anndata.AnnData:
    """Return log-normal intensities over Gaussian background noise, with each cell's population."""
    rng = np.random.default_rng(0)
    fractions = [fraction for fraction, _ in POPULATIONS.values()]
    is_expressed = np.array([np.isin(MARKERS, markers) for _, markers in POPULATIONS.values()])
    population_indices = rng.choice(len(POPULATIONS), n_cells, p=fractions)
    shape = (n_cells, len(MARKERS))
    signal = is_expressed[population_indices] * rng.lognormal(np.log(2000), 0.5, shape)
    populations = pd.Categorical.from_codes(population_indices, pd.Index(list(POPULATIONS)))
    return anndata.AnnData(
        (signal + rng.normal(0, 70, shape)).astype(np.float32),
        obs=pd.DataFrame({"population": populations}, index=np.arange(n_cells).astype(str)),
        var=pd.DataFrame(index=MARKERS),
    )


def plot_clusters(model: mm.SOMClustering, cells: anndata.AnnData) -> None:
    _, axes = plt.subplots(2, 2, figsize=(13, 11), layout="constrained")
    mm.plot.u_matrix(model, ax=axes[0, 0])
    mm.plot.labels(model, cells, cells.obs["population"], ax=axes[0, 1])
    mm.plot.cluster_heatmap(model, cells, ax=axes[1, 0])
    mm.plot.spanning_tree(model, cells, ax=axes[1, 1])
    plt.show()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="generate a tenth of the cells")
    arguments = parser.parse_args()

    cells = generate_cells(5_000 if arguments.small else 50_000)
    # Intensities span orders of magnitude, and are negative where the background dominates.
    cells.X = np.arcsinh(cells.X / ARCSINH_COFACTOR)
    model = mm.SOMClustering(shape=(10, 10)).fit(cells)
    cells.obs["cluster"] = pd.Categorical(model.labels_)
    cells.obs["anomaly_score"] = model.anomaly_score(cells)
    cells.obsm["X_som"] = model.embed_samples(cells)

    print(pd.crosstab(cells.obs["population"], cells.obs["cluster"]))
    print(f"adjusted Rand index {adjusted_rand_score(cells.obs['population'], model.labels_):.3f}")
    plot_clusters(model, cells)


if __name__ == "__main__":
    main()
