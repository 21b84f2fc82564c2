"""Thin a slide's regions to the same depths, for statistics that would otherwise tell deep from shallow."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.expression import Block, Expression
from oncoverse.core.slots import members

from ._molecules import restore_counts
from ._sampling import of_rows

if TYPE_CHECKING:
    from anndata import AnnData


def matched_counts(
    adata: AnnData,
    expression: Expression,
    rows: NDArray[np.intp],
    regions: NDArray[np.integer],
    min_spots: int,
    random: np.random.Generator,
    n_jobs: int | None,
) -> AnnData:
    """Give the counts of `rows`, less molecules dropped at random, with their `depth` before that in `obs`.

    `regions` numbers each row's region. One of under `min_spots` is thinned, but makes no other shallower.
    """
    from anndata import AnnData

    own, n_genes = of_rows(expression, rows), expression.genes.n_genes
    sums = own.map_blocks(lambda block: _as_molecules(block, own), n_jobs=n_jobs)
    depths = np.concatenate([part for _, part in sums])
    shares, parts = _kept_shares(depths, regions, min_spots), []

    def read(block: Block) -> sparse.csr_array:
        _as_molecules(block, own)
        return block.to_csr(n_genes)

    for span, part in own.map_blocks(read, n_jobs=n_jobs):
        part.sort_indices()  # So that the draws do not depend on how the matrix is stored.
        chances = np.repeat(shares[span], np.diff(part.indptr))
        part.data[:] = random.binomial(part.data.astype(np.int64), chances)
        part.eliminate_zeros()
        parts.append(part.copy())  # Frees the room of the dropped values.
    var = adata.var if expression.var_names.equals(adata.var_names) else adata.raw.var
    genes, columns = np.unique(expression.genes.gene_of_column, return_index=True)
    thinned = AnnData(sparse.csr_matrix(sparse.vstack(parts)), {"depth": depths})
    thinned.var = var.iloc[columns[genes >= 0]].copy()
    return thinned


def _as_molecules(block: Block, expression: Expression) -> NDArray[np.float64]:
    """Give the depths. Where counts are lost, a low value stands for one molecule, as most genes have."""
    depths, is_exact = restore_counts(block, expression)
    for row in np.flatnonzero(~is_exact):
        values = block.data[block.indptr[row] : block.indptr[row + 1]]
        values[:] = np.rint(values / np.partition(values, len(values) // 10)[len(values) // 10])
        depths[row] = values.sum()
    return depths


def _kept_shares(depths: NDArray[np.float64], regions: NDArray[np.integer], min_spots: int) -> NDArray:
    """Bring each spot down to the least depth that any region has at the spot's quantile in its own."""
    groups = [rows[np.argsort(depths[rows], kind="stable")] for rows in members(regions, regions.max() + 1)]
    quantiles, targets = np.zeros(len(depths)), depths
    for rows in groups:
        quantiles[rows] = (np.arange(len(rows)) + 0.5) / len(rows)
    for rows in groups:
        if len(rows) >= min_spots:
            targets = np.minimum(targets, np.interp(quantiles, quantiles[rows], depths[rows]))
    return targets / depths.clip(min=1)
