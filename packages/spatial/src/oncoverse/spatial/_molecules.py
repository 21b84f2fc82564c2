"""Counts of molecules, recovered where the spots were normalised."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.compute import kernel
from oncoverse.core.expression import Block, Expression, targets
from oncoverse.core.signatures import TARGET_SUM
from oncoverse.core.values import depths_of

# Where counts are lost, a spot's detected genes still show its depth, roughly.
MOLECULES_PER_GENE = 2.0
_MISFIT = np.float32(1e-3)


class Restored(NamedTuple):
    depths: NDArray[np.float64]
    is_exact: NDArray[np.bool_]


def restore_counts(block: Block, expression: Expression) -> Restored:
    """Turn a block of all genes into counts, in place.

    A normalised row's smallest value is one molecule, if the others are whole multiples of it.
    """
    found = Restored(np.empty(block.n_rows), np.empty(block.n_rows, dtype=bool))
    _restore_rows(block.data, block.indptr, expression.provenance()["scale"] == "counts", *found)
    return found


@kernel
def _restore_rows(
    data: NDArray[np.float32], indptr: NDArray[np.int64], are_counts: bool, depths: NDArray, is_exact: NDArray
) -> None:
    bits = data.view(np.uint32)  # Positive floats sort as their bits do, and integer loops vectorise.
    for row in range(len(indptr) - 1):
        values, patterns = data[indptr[row] : indptr[row + 1]], bits[indptr[row] : indptr[row + 1]]
        lowest, n_fractions, n_misfits, total = np.uint32(0x7F7FFFFF), np.uint32(0), np.uint32(0), 0.0
        for k in range(len(values)):
            lowest = min(lowest, patterns[k])
            n_fractions = np.uint32(n_fractions + np.uint32(values[k] != np.floor(values[k])))
            total += values[k]
        if n_fractions or not are_counts:
            molecule = np.uint32(lowest).view(np.float32)
            for k in range(len(values)):
                count = values[k] / molecule
                n_misfits = np.uint32(n_misfits + np.uint32(abs(count - np.rint(count)) >= _MISFIT * count))
            guess, total = np.float32(MOLECULES_PER_GENE * len(values) / total), 0.0
            for k in range(len(values)):
                values[k] = values[k] * guess if n_misfits else np.rint(values[k] / molecule)
                total += values[k]
        depths[row], is_exact[row] = total, n_misfits == 0


def read_levels(
    expression: Expression, is_read: NDArray[np.bool_], genes: NDArray[np.int32], n_jobs: int | None
) -> tuple[sparse.csr_array, NDArray[np.float64]]:
    """Give these spots' counts per 10,000 of `genes`, and their depth in molecules."""
    column_of_gene = targets(genes, expression.genes.n_genes)
    are_counts = expression.provenance()["scale"] == "counts"

    def read(block: Block) -> tuple[sparse.csr_array, NDArray[np.float64]]:
        depth = depths_of(block, are_counts=are_counts)
        return block.scale(TARGET_SUM).keep_columns(column_of_gene).to_csr(len(genes)), depth

    blocks = [result for _, result in expression.of_cells(is_read).map_blocks(read, n_jobs=n_jobs)]
    return sparse.vstack([rows for rows, _ in blocks], format="csr"), np.concatenate([d for _, d in blocks])
