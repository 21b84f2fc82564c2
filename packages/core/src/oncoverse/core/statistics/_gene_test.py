"""The Wilcoxon test of every gene, from one pass over the cells. Zeros are counted, never sorted."""

import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import IO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..compute import ordered_map, thread_count
from ..errors import InputError
from ..expression import Block, Expression
from ._kernels import MAX_GENES, MAX_GROUPS, N_BUCKETS, add_ranks, pack, unpack_values
from ._wilcoxon import Design, Floats, RankTest

MAX_TESTS = 20_000_000
SPILL_BYTES = 1 << 24  # Past this, packed values wait in a temporary file.
SLAB_VALUES = 1 << 19


@dataclass(frozen=True)
class GeneTest(RankTest):
    """Arrays of groups by genes. Each `other_` array describes the cells that a group is compared with.

    Attributes
    ----------
    share
        The share of cells that express the gene: Seurat's `pct.1`, with `other_share` as `pct.2`.
    mean, mean_log
        The mean of the values, and of their log1p.
    """

    share: Floats
    mean: Floats
    mean_log: Floats
    other_share: Floats
    other_mean: Floats
    other_mean_log: Floats

    @property
    def scanpy_log2_fold_change(self) -> Floats:
        return np.log2((np.expm1(self.mean_log) + 1e-9) / (np.expm1(self.other_mean_log) + 1e-9))

    @property
    def seurat_log2_fold_change(self) -> Floats:
        """`avg_log2FC` of Seurat 4."""
        return np.log2((self.mean + 1) / (self.other_mean + 1))


def wilcoxon_genes(
    expression: Expression,
    codes: ArrayLike,
    *,
    reference: int | None = None,
    tie_correct: bool = False,
    continuity: bool = False,
    total: float | None = 1e4,
    n_jobs: int | None = None,
) -> GeneTest:
    """Test each gene of `expression.genes`, for each group of cells.

    Parameters
    ----------
    codes, reference, tie_correct, continuity
        As in `wilcoxon`.
    total
        Scale each cell to this sum. None takes the values as they are, with any log undone.
    """
    design = Design.from_codes(codes, expression.n_cells, reference)
    n_groups, n_genes = len(design.sizes), expression.genes.n_genes
    if n_groups > MAX_GROUPS or n_genes > MAX_GENES or n_groups * n_genes > MAX_TESTS:
        raise InputError(
            f"{n_groups:,} groups by {n_genes:,} genes is past the limit of {MAX_GROUPS:,} groups, "
            f"{MAX_GENES:,} genes and {MAX_TESTS:,} tests. Test fewer groups at a time, or fewer genes."
        )
    sums = np.zeros((n_genes, n_groups, 5))

    def rank(keys: NDArray[np.uint64]) -> None:
        keys.sort()
        values = np.empty(len(keys), dtype=np.float32)
        unpack_values(keys, values)
        logs = Block(0, values, np.empty(0, dtype=np.int32), np.array([0, len(keys)])).log1p().data
        add_ranks(keys, logs, -1 if reference is None else int(reference), sums)

    with tempfile.SpooledTemporaryFile(SPILL_BYTES) as spill:
        bounds = _pack_cells(expression, design.codes, total, spill, n_jobs)
        # No two slabs share a gene, so the threads write to different rows of `sums`.
        list(ordered_map(rank, _slabs(spill, bounds), thread_count(n_jobs)))
    return _summarise(sums.T, design, tie_correct, continuity)


def _pack_cells(
    expression: Expression,
    codes: NDArray[np.int64],
    total: float | None,
    spill: IO[bytes],
    n_jobs: int | None,
) -> NDArray[np.int64]:
    """Write every value to `spill`, and give where each block's buckets start and end in it."""
    lock = threading.Lock()

    def write(block: Block) -> NDArray[np.int64]:
        keys, bounds = np.empty(len(block.data), dtype=np.uint64), np.zeros(N_BUCKETS + 1, dtype=np.int64)
        pack(*block.arrays, codes[block.rows], float(total or 0), keys, bounds)
        with lock:
            start = spill.tell() // keys.itemsize
            spill.write(keys[: bounds[-1]].data)
        return start + bounds

    return np.array([bounds for _, bounds in expression.map_blocks(write, n_jobs=n_jobs)])


def _slabs(spill: IO[bytes], bounds: NDArray[np.int64]) -> Iterator[NDArray[np.uint64]]:
    """Gather a few buckets at a time from every block."""
    before = (bounds - bounds[:, :1]).sum(axis=0)
    cuts = np.flatnonzero(np.diff(before[:-1] // SLAB_VALUES)) + 1
    for first, last in pairwise([0, *cuts, N_BUCKETS]):
        keys, filled = np.empty(before[last] - before[first], dtype=np.uint64), 0
        for start, stop in bounds[:, [first, last]].tolist():
            spill.seek(start * keys.itemsize)
            spill.readinto(keys[filled : filled + stop - start].data)  # type: ignore[attr-defined]
            filled += stop - start
        yield keys


def _summarise(sums: Floats, design: Design, tie_correct: bool, continuity: bool) -> GeneTest:
    """Put the zeros, which tie below every stored value, into the sums."""
    detected, _, _, ranks, ties = sums
    reference, sizes = design.reference, design.sizes
    zeros = sizes - detected
    if reference is None:
        n_reference, reference_zeros = sizes.sum(), zeros.sum(axis=0)
        tied_zeros, ties = reference_zeros, ties[0]
        others = sums[:3].sum(axis=1, keepdims=True) - sums[:3]
    else:
        n_reference, reference_zeros = sizes[reference], zeros[reference]
        tied_zeros, ties = reference_zeros + zeros, ties + ties[reference]
        others = sums[:3, [reference]]
    excess = ranks + reference_zeros * (detected + zeros / 2) - sizes * n_reference / 2
    test = design.test(excess, ties + tied_zeros**3 - tied_zeros if tie_correct else 0.0, continuity)
    with np.errstate(invalid="ignore"):
        means = np.divide(sums[:3], sizes, out=sums[:3])
        return GeneTest(test.z, test.pvalue, test.auc, *means, *(others / design.other_sizes))
