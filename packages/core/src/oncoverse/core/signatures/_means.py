"""The mean and the module score, both on log1p of counts per 10,000."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..expression import Block, Expression
from ..rowwise import add_by_group
from ._kernels import sum_values
from ._membership import Membership

MEAN_METHODS = ("module", "mean")
TARGET_SUM = 1e4
N_BINS = 25


def log_sums(block: Block, membership: Membership) -> NDArray[np.float64]:
    """Sum a logged block over each set."""
    sums = np.zeros((block.n_rows, len(membership.sizes)))
    sum_values(*block.arrays, membership.starts, membership.sets, sums)
    return sums


def expression_bins(gene_means: NDArray[np.float64]) -> NDArray[np.int64]:
    """Cut genes into scanpy's bins of mean expression. Genes with one mean share a bin."""
    # Rounding keeps the last bits of a sum, which depend on how the matrix was stored, from splitting ties.
    _, level, counts = np.unique(np.round(gene_means, 7), return_inverse=True, return_counts=True)
    lowest_rank = (np.cumsum(counts) - counts + 1)[level]
    return lowest_rank // max(round(len(gene_means) / (N_BINS - 1)), 1)


def module_scores(
    sets: Sequence[NDArray[np.integer]], bins: NDArray[np.int64]
) -> Callable[[Block], NDArray[np.float64]]:
    """Prepare scanpy's `score_genes` with every other gene of a set's bins as control, not a random draw.

    The function gives a logged block's scores, and then the plain means that they start from.
    """
    n_bins = bins.max() + 1
    membership = Membership([*sets, *(np.flatnonzero(bins == b) for b in range(n_bins))], len(bins))
    sizes, bin_sizes = membership.sizes[: len(sets)], membership.sizes[len(sets) :]
    uses_bin = np.array([np.bincount(bins[genes], minlength=n_bins) > 0 for genes in sets], dtype=float).T
    n_controls = bin_sizes @ uses_bin - sizes
    n_controls[n_controls == 0] = np.nan

    def score(block: Block) -> NDArray[np.float64]:
        own, by_bin = np.hsplit(log_sums(block, membership), [len(sets)])
        # einsum keeps BLAS from starting threads of its own under ours.
        controls = (np.einsum("cb,bs->cs", by_bin, uses_bin) - own) / n_controls
        return np.stack([own / sizes - controls, own / sizes])

    return score


def bins_of(expression: Expression, n_jobs: int | None) -> NDArray[np.int64]:
    """Bin the genes of a data set by their mean log expression."""
    n_genes = expression.genes.n_genes  # A function that refers to the data cannot be sent to a cluster.

    def gene_sums(block: Block) -> NDArray[np.float64]:
        sums = np.zeros((1, n_genes))
        add_by_group(*block.log1p().arrays, np.zeros(block.n_rows, np.int32), sums)
        return sums[0]

    blocks = expression.map_blocks(gene_sums, total=TARGET_SUM, n_jobs=n_jobs)
    return expression_bins(sum((sums for _, sums in blocks), np.zeros(1)) / expression.n_cells)
