"""The Jaccard index of labels over data sets, and a tree and a plane made from it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.counts import cross_count, ratio

Floats = NDArray[np.float64]
NO_LABEL, NOT_SEEN = -1, -2  # Codes for a cell that a column rejected, and for one that it never looked at.


class Column(NamedTuple):
    """Each cell's label or negative code. `is_offered`, of data sets by labels, is where each can occur."""

    codes: NDArray[np.integer]
    is_offered: NDArray[np.bool_]


def compare(
    first: Column, second: Column, datasets: NDArray[np.integer], min_cells: int
) -> dict[str, NDArray]:
    """Compare each label of `first` with each of `second`, on the cells that both columns looked at.

    Given the size of a union, the share of it that is in both sets is an unbiased estimate. So leaving out
    the data sets where the union is small removes noise, and moves the mean neither way.
    """
    shape = (len(first.is_offered), first.is_offered.shape[1] + 2, second.is_offered.shape[1] + 2)
    counts = cross_count((datasets, first.codes - NOT_SEEN, second.codes - NOT_SEEN), shape)[:, 1:, 1:]
    is_offered = first.is_offered[:, :, None] & second.is_offered[:, None, :]
    shared = counts[:, 1:, 1:]
    either = (counts.sum(axis=2)[:, 1:, None] + counts.sum(axis=1)[:, None, 1:] - shared) * is_offered
    counted = either >= min_cells
    each, n_datasets = shared / np.maximum(either, 1), counted.sum(axis=0)
    mean = ratio(each.sum(axis=0, where=counted), n_datasets)
    n_shared, n_either = shared.sum(axis=0), either.sum(axis=0)
    return {
        "jaccard": np.where(n_datasets > 0, mean, ratio(n_shared, n_either)),
        "variance": ratio(((each - mean) ** 2).sum(axis=0, where=counted), n_datasets - 1),
        "n_datasets": n_datasets,
        "n_shared": n_shared,
        "n_either": n_either,
    }


def cluster(similarity: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Ward's clustering of the rows. Gives the leaves in order, and a linkage that numbers them so."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import pdist

    tree = hierarchy.linkage(pdist(similarity), "ward", optimal_ordering=True)
    order = hierarchy.leaves_list(tree).astype(np.intp)
    number = np.r_[np.argsort(order), len(order) + np.arange(len(tree))]
    tree[:, :2] = number[tree[:, :2].astype(np.intp)]
    return order, tree.astype(np.float64)


def classical_mds(similarity: Floats) -> tuple[Floats, Floats]:
    """Place the rows in a plane by their Euclidean distances. Also each axis's share of the variance."""
    left, spread, _ = np.linalg.svd(similarity - similarity.mean(axis=0))
    places = left[:, :2] * spread[:2]
    # An axis has no sign of its own, and LAPACK builds differ in which they give.
    places *= np.sign(places[np.abs(places).round(9).argmax(axis=0), [0, 1]])
    return places, ratio(spread[:2] ** 2, np.sum(spread**2))
