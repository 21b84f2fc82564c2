"""The entropy test (Li et al. 2020) and highly regional genes (Wu et al. 2022), on log1p values."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.compute import kernel

# Seurat's defaults, which the authors leave as they are, and the authors' own settings.
MAX_Z, N_NEIGHBOURS, LEAST_JACCARD = 10, 20, 1 / 15
N_COMPONENTS, SETTLED_OVERLAP, MAX_ROUNDS = 10, 0.99, 10


def top(scores: NDArray[np.floating], n: int) -> NDArray[np.intp]:
    return np.argsort(-scores, kind="stable")[:n]


def entropy_scores(means: NDArray[np.floating]) -> NDArray[np.float64]:
    """Score each gene from its means, labels by genes."""
    return np.log2(np.mean(means + 1, axis=0)) - np.mean(np.log2(means + 1), axis=0)


@kernel
def _add_edge_products(
    data: NDArray[np.float32],
    indices: NDArray[np.int32],
    indptr: NDArray[np.int32],
    weights: NDArray[np.float64],
    neighbours: NDArray[np.int32],
    starts: NDArray[np.int32],
    own: NDArray[np.float32],
    out: NDArray[np.float64],
) -> None:
    """For each gene, add weight times the values at both ends of each edge. `own` is scratch, all zero."""
    for cell in range(len(starts) - 1):
        for k in range(indptr[cell], indptr[cell + 1]):
            own[indices[k]] = data[k]
        for edge in range(starts[cell], starts[cell + 1]):
            other, weight = neighbours[edge], weights[edge]
            for k in range(np.uint64(indptr[other]), np.uint64(indptr[other + 1])):
                gene = np.uint32(indices[k])
                out[gene] += weight * own[gene] * data[k]
        for k in range(indptr[cell], indptr[cell + 1]):
            own[indices[k]] = 0


def _z_scores(logged: sparse.csr_array) -> tuple[sparse.csr_array, NDArray[np.float64]]:
    """Give a sparse matrix and the row to take from it, so that the z-scores are never dense."""
    n_cells, n_genes = logged.shape
    values, genes = logged.data.astype(np.float64), logged.indices
    mean = np.bincount(genes, values, n_genes) / n_cells
    variance = (np.bincount(genes, values**2, n_genes) - n_cells * mean**2) / (n_cells - 1)
    spread = np.sqrt(np.where(variance > 1e-10, variance, np.inf))
    clipped = np.minimum(values / spread[genes], MAX_Z + (mean / spread)[genes]).astype(np.float32)
    return sparse.csr_array((clipped, genes, logged.indptr), shape=logged.shape), mean / spread


def _shared_neighbours(scaled: sparse.csr_array, offset: NDArray[np.float64]) -> sparse.csr_array:
    """Give each edge once, weighted by the Jaccard index of its cells' neighbours among the components."""
    from scipy.sparse.linalg import aslinearoperator, svds
    from scipy.spatial import KDTree

    n_cells, n_near = scaled.shape[0], min(N_NEIGHBOURS, scaled.shape[0])
    if min(scaled.shape) <= N_COMPONENTS:
        points = scaled.toarray()
    else:
        rows = aslinearoperator(np.ones((n_cells, 1))) @ aslinearoperator(offset[None])
        start = np.random.default_rng(0).normal(size=min(scaled.shape))
        left, lengths, _ = svds(
            aslinearoperator(scaled.astype(float)) - rows, N_COMPONENTS, tol=1e-3, v0=start
        )
        points = left * lengths
    nearest = KDTree(points).query(points, n_near)[1].ravel()
    near = sparse.csr_array((np.ones(len(nearest)), nearest, np.arange(n_cells + 1) * n_near), (n_cells,) * 2)
    graph = sparse.triu(near @ near.T, k=1, format="csr")
    graph.data /= 2 * n_near - graph.data
    graph.data[graph.data < LEAST_JACCARD] = 0
    graph.eliminate_zeros()
    return graph


def regional_scores(logged: sparse.csr_array, n_genes: int) -> NDArray[np.float64]:
    """Score each gene by z'Wz on a graph of the cells, rebuilt from the top `n_genes` until they settle."""
    scaled, offset = _z_scores(logged)
    chosen = np.arange(len(offset))
    scores = np.zeros(len(offset))
    for _ in range(1 + MAX_ROUNDS if scaled.data.any() else 0):
        graph = _shared_neighbours(scaled[:, chosen], offset[chosen])
        products, scratch = np.zeros(len(offset)), np.zeros(len(offset), np.float32)
        _add_edge_products(
            *(scaled.data, scaled.indices, scaled.indptr, graph.data, graph.indices, graph.indptr),
            *(scratch, products),
        )
        degree = graph.sum(axis=0) + graph.sum(axis=1)
        scores = 2 * products - 2 * offset * (degree @ scaled) + offset**2 * degree.sum()
        before, chosen = chosen, top(scores, n_genes)
        if np.isin(before, chosen).mean() >= SETTLED_OVERLAP:
            break
    return scores
