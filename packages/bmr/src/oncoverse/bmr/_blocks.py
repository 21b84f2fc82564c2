"""Intervals made of blocks, such as the exons of a gene. Coordinates are 0-based and half-open."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._genome import Genome

type Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Blocks:
    """Interval `i` owns blocks `indptr[i]` to `indptr[i + 1]`, which are sorted and do not overlap.

    `start` and `end` are on the genome's single axis, where chromosomes lie end to end.
    """

    indptr: Ints
    start: Ints
    end: Ints

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def owner(self) -> Ints:
        return np.repeat(np.arange(len(self)), np.diff(self.indptr))

    def where(self, is_kept: NDArray[np.bool_]) -> Blocks:
        indptr = np.cumulative_sum(np.diff(self.indptr)[is_kept], dtype=np.int64, include_initial=True)
        is_own = is_kept[self.owner]
        return Blocks(indptr, self.start[is_own], self.end[is_own])

    def total(self, per_block: NDArray[np.integer | np.floating]) -> NDArray[np.float64]:
        """Add up a value of each block, by interval."""
        return np.bincount(self.owner, per_block, len(self))

    def to_sparse(self, genome: Genome) -> sparse.csr_array:
        """A row an interval, with each block's length at its start. This follows a subset of the rows."""
        starts = self.start - genome.offsets[genome.chrom_at(self.start)]
        shape = len(self), int(genome.sizes.max())
        return sparse.csr_array((self.end - self.start, starts, self.indptr), shape=shape)

    @classmethod
    def from_sparse(cls, matrix: sparse.csr_array, chrom: NDArray[np.integer], genome: Genome) -> Blocks:
        indptr = matrix.indptr.astype(np.int64)
        start = matrix.indices + np.repeat(genome.offsets[chrom], np.diff(indptr))
        return cls(indptr, start, start + matrix.data)
