"""Queries of a trained codebook, as module-level functions that Dask can pickle."""

import numpy as np
import scipy.sparse

from memistor._competitive.codebook import Codebook
from memistor._competitive.lattice import Lattice
from memistor._competitive.som.dataset import BlockDataset
from memistor._typing import DenseOrCSR, FloatArray, IntArray, SparseMatrix
from memistor._validation import get_float_dtype


def find_winners(codebook: Codebook, dataset: BlockDataset) -> IntArray:
    return dataset.assign_units(codebook).winners


def compute_winner_distances(codebook: Codebook, dataset: BlockDataset) -> FloatArray:
    return dataset.assign_units(codebook).distances


def compute_all_distances(codebook: Codebook, dataset: BlockDataset) -> FloatArray:
    return dataset.compute_distances(codebook)


def compute_u_matrix(codebook: Codebook, lattice: Lattice) -> FloatArray:
    edges = lattice.to_native().list_edges()
    edge_distances = codebook.build_index(n_queries=0).compute_pair_distances(edges)
    # Each edge counts for both of its units.
    distance_sums = np.bincount(edges.ravel(), edge_distances.repeat(2), lattice.n_units)
    edge_counts = np.bincount(edges.ravel(), minlength=lattice.n_units)
    return (distance_sums / edge_counts.clip(min=1)).reshape(lattice.shape)


def impute_missing(codebook: Codebook, dataset: BlockDataset) -> DenseOrCSR:
    """Return a copy of the dataset's array or CSR matrix, with each NaN taken from the winner."""
    source = dataset.source
    dtype = get_float_dtype(source)
    if scipy.sparse.issparse(source):
        imputed: SparseMatrix = source.astype(dtype)
        imputed.sum_duplicates()
        values = imputed.data
        missing_indices = np.flatnonzero(np.isnan(values))
        rows = np.searchsorted(imputed.indptr, missing_indices, side="right") - 1
        columns = imputed.indices[missing_indices]
    else:
        imputed = np.array(source, dtype, order="C")
        values = imputed.ravel()
        missing_indices = np.flatnonzero(np.isnan(values))
        rows = missing_indices // dataset.n_features
        columns = missing_indices % dataset.n_features
    values[missing_indices] = _compute_imputed_values(codebook, dataset, rows, columns)
    return imputed


def _compute_imputed_values(
    codebook: Codebook, dataset: BlockDataset, rows: IntArray, columns: IntArray
) -> FloatArray:
    winners = find_winners(codebook, dataset)
    values = codebook.weights[winners[rows], columns]
    if codebook.metric != "cosine":
        return values
    mean = codebook.scaler.mean
    origin = 0 if mean is None else mean[columns]
    return origin + (values - origin) * _compute_cosine_scales(codebook, dataset, winners)[rows]


def _compute_cosine_scales(
    codebook: Codebook, dataset: BlockDataset, winners: IntArray
) -> FloatArray:
    """Return the least-squares factor from each winner to its sample's known values.

    The factor is 1 where the winner is zero in all known features.
    """
    weights = codebook.scaler.transform(codebook.weights)
    scales = np.ones(dataset.n_samples)
    for rows in dataset.iter_block_slices():
        block = codebook.scaler.transform(dataset[rows])
        masked_weights = np.where(np.isnan(block), 0, weights[winners[rows]]).astype(np.float64)
        squared_norms = np.square(masked_weights).sum(axis=1)
        dot_products = np.nansum(block * masked_weights, axis=1)
        np.divide(dot_products, squared_norms, out=scales[rows], where=squared_norms > 0)
    return scales
