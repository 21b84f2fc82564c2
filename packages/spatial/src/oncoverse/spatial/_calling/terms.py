"""Counts as departures from a typical spot of the same depth, kept sparse."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.expression import Block, targets
from oncoverse.core.rowwise import add_by_group, product

from .architecture import terms

Floats = NDArray[np.floating]
_DEPTH_STEP = 1.5
_ROWS_AT_ONCE = 128  # Temporary arrays then stay in the cache.
Counts = list[sparse.csr_array]  # Blocks of rows.


def as_block(matrix: sparse.csr_array, start: int = 0) -> Block:
    return Block(
        start, matrix.data, matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64)
    )


def gene_totals(counts: Counts) -> NDArray[np.float64]:
    """scipy would first copy the matrix, to sum it in double precision."""
    totals = np.zeros((1, counts[0].shape[1]))
    for part in counts:
        add_by_group(*as_block(part).arrays, np.zeros(part.shape[0], dtype=np.int8), totals)
    return totals[0]


def row_totals(counts: Counts, genes: NDArray[np.integer]) -> NDArray[np.float32]:
    """Sum these columns. The column -1 is empty."""
    is_summed = (targets(genes, counts[0].shape[1]) >= 0).astype(np.float32)
    return np.concatenate([part @ is_summed for part in counts])


def with_columns(counts: Counts, columns: NDArray[np.integer]) -> Iterator[Block]:
    """Copy out these columns, in this order. The column -1 is empty."""
    target, start = targets(columns, counts[0].shape[1]), 0
    for part in counts:
        yield as_block(part.copy(), start).keep_columns(target)
        start += part.shape[0]


class Terms:
    """The network's terms for some genes, block by block. `share` is the typical spot, summing to 1.

    A typical spot has no zeros, so its terms are kept for a few depths only: they are `blend @ typical`.
    """

    def __init__(self, counts: Counts, genes: NDArray[np.integer], share: NDArray[np.float32]) -> None:
        self._counts, self._genes, self._share = counts, genes, share
        self.depth = row_totals(counts, genes)
        place = np.log(np.maximum(self.depth, 1)) / np.log(_DEPTH_STEP)
        levels = np.arange(np.floor(place.min()), np.floor(place.max()) + 2)
        self.blend = np.maximum(1 - np.abs(place[:, None] - levels), 0)
        at_levels = _DEPTH_STEP ** levels[:, None] * share
        self.typical = terms(at_levels, at_levels, np)

    def __iter__(self) -> Iterator[Block]:
        for block in with_columns(self._counts, self._genes):
            for start in range(0, block.n_rows, _ROWS_AT_ONCE):
                bounds = block.indptr[start : start + _ROWS_AT_ONCE + 1]
                stored, depth = slice(*bounds[[0, -1]]), self.depth[block.rows][start : start + _ROWS_AT_ONCE]
                expected = self._share.take(block.indices[stored]) * np.repeat(depth, np.diff(bounds))
                block.data[stored] = terms(block.data[stored], expected, np)
            yield block


def agreement_with_slide(counts: Counts, target: Floats, weights: Floats) -> Floats:
    """Score each spot on the genes that follow `target` in the slide's other spots.

    This is the first component of partial least squares, with each spot left out of its own direction.
    """
    totals = gene_totals(counts)
    genes = np.flatnonzero(totals > 1e-5 * totals.sum())
    found = Terms(counts, genes, (totals[genes] / totals[genes].sum()).astype(np.float32))
    shares = weights / weights.sum()
    pull = weights * (target - shares @ target)
    # A spot's own profile is its terms over their sum, `size`.
    size, mean, pulled = np.empty(len(target)), np.zeros(len(genes)), np.zeros(len(genes))
    for block in found:
        own = sparse.csr_array((*block.arrays[:2], block.indptr.astype(np.int32)), (block.n_rows, len(genes)))
        size[block.rows] = np.maximum(own.sum(axis=1), 1e-6)
        for total, by_spot in ((mean, shares), (pulled, pull)):
            total += np.asarray((by_spot[block.rows] / size[block.rows]).astype(np.float32) @ own)
    # Its departure is that profile less `mix @ table`: the typical spot of its depth, and the slide's mean.
    mix = found.blend / (found.blend @ found.typical.sum(axis=1))[:, None]
    table = np.vstack([found.typical, mean - shares @ mix @ found.typical])
    mix = np.column_stack([mix, np.ones(len(size))])
    variance = found.blend.mean(axis=0) @ found.typical

    direction = (pulled - pull @ mix @ table) / variance
    columns = np.ascontiguousarray(np.vstack([direction, table / variance]).T, dtype=np.float32)
    sums, squares = np.empty((len(size), columns.shape[1])), np.empty(len(size))
    for block in found:
        sums[block.rows] = product(block, columns) / size[block.rows, None]
        block.data[:] **= 2
        squares[block.rows] = product(block, (1 / variance[:, None]).astype(np.float32))[:, 0]
    scores = sums[:, 0] - mix @ (table @ direction)
    lengths = squares / size**2 + (mix * (mix @ (table / variance @ table.T) - 2 * sums[:, 1:])).sum(axis=1)
    return scores - lengths * pull
