"""The variable genes of some spots, found on a sample."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Block, Expression, targets
from oncoverse.core.rowwise import add_by_group

from ._gene_families import MITOCHONDRIAL, RIBOSOMAL, in_families
from ._molecules import MOLECULES_PER_GENE, restore_counts
from ._sampling import of_rows, sample_of

MAX_SURVEYED_SPOTS = 4000
MIN_DETECTED_SHARE, MIN_DETECTED_SPOTS = 0.01, 3
N_MEAN_BINS = 20
Floats = NDArray[np.float64]


def normalised_dispersions(mean: Floats, square: Floats, n_spots: int) -> Floats:
    """Seurat's measure, equal to scanpy's, which would compile for seconds in every new process."""
    dispersion = pd.Series((square - mean**2) * n_spots / (n_spots - 1) / mean)
    logged = dispersion.where(dispersion > 0).apply(np.log)
    alike = logged.groupby(pd.cut(np.log1p(mean), N_MEAN_BINS, labels=False))
    centre, spread = alike.transform("mean"), alike.transform("std")
    # A gene alone in its bin gets 1.
    return ((logged - centre) / spread).where(spread.notna(), logged / centre).to_numpy()


class VariableGenes:
    """`genes` are positions in `expression.genes`. Before a log, spots are scaled to their usual depth.

    Scaling shallow spots to 10,000 would make a single molecule look like strong expression.
    """

    def __init__(
        self,
        expression: Expression,
        rows: NDArray[np.intp],
        n_genes: int,
        random: np.random.Generator,
        n_jobs: int | None,
    ) -> None:
        self._expression, self._n_jobs = expression, n_jobs
        spots = of_rows(expression, sample_of(rows, MAX_SURVEYED_SPOTS, random))

        def survey(block: Block) -> tuple[NDArray[np.int64], Floats]:
            sums, group = np.zeros((3, 1, expression.genes.n_genes)), np.zeros(block.n_rows, dtype=np.int8)
            for values, out in zip((np.ones_like(block.data), block.data, block.data**2), sums, strict=True):
                add_by_group(values, block.indices, block.indptr, group, out)
            return np.diff(block.indptr), sums[:, 0]

        parts = [part for _, part in spots.map_blocks(survey, total=1, n_jobs=n_jobs)]
        lengths = np.concatenate([lengths for lengths, _ in parts])
        detected, sums, squares = np.sum([sums for _, sums in parts], axis=0)
        is_common = detected >= max(MIN_DETECTED_SHARE * spots.n_cells, MIN_DETECTED_SPOTS)
        self.genes = np.flatnonzero(is_common & ~in_families(expression, MITOCHONDRIAL, RIBOSOMAL))
        if len(self.genes) < 3:
            raise InputError(
                f"Only {len(self.genes)} genes are detected in {MIN_DETECTED_SPOTS} spots or more, and in "
                f"{MIN_DETECTED_SHARE:.0%} of them. Drop the empty spots, or use larger bins."
            )
        self._total = MOLECULES_PER_GENE * float(np.median(lengths[lengths > 0]))
        if len(self.genes) > n_genes:
            mean, square = (
                np.array([sums * self._total, squares * self._total**2])[:, self.genes] / spots.n_cells
            )
            ranked = np.argsort(-normalised_dispersions(mean, square, spots.n_cells).round(4), kind="stable")
            self.genes = self.genes[np.sort(ranked[:n_genes])]
        self._target = targets(self.genes, expression.genes.n_genes)

    def logged(self, block: Block) -> Block:
        """Scale a block of all genes, keep the variable ones and take log1p, in place."""
        return block.scale(self._total).keep_columns(self._target).log1p()

    def levelled(self, block: Block) -> Block:
        """Divide counts by the root of the spot's depth, in place, so that all spots are equally noisy."""
        depths = restore_counts(block, self._expression).depths
        block = block.keep_columns(self._target)
        block.data[:] /= np.repeat(np.sqrt(depths, dtype=np.float32), np.diff(block.indptr))
        return block

    def read(self, rows: NDArray[np.intp], transform: Callable[[Block], Block]) -> sparse.csr_matrix:
        blocks = of_rows(self._expression, rows).map_blocks(
            lambda block: transform(block).to_csr(len(self.genes)), n_jobs=self._n_jobs
        )
        return sparse.csr_matrix(sparse.vstack([part for _, part in blocks], format="csr"))
