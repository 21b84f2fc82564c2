"""Expression along the genome, relative to each sample's reference cells."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.expression import Block, Expression, Workspace
from oncoverse.core.signatures import TARGET_SUM
from oncoverse.core.slots import members

from . import kernels
from .genome import Genome

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
MIN_DETECTED = 100
MIN_REFERENCE = 20
NOISE_CELLS = 1000


class Profiles(NamedTuple):
    """`windows` has empty rows, and the others NaN, for cells that were not profiled.

    `arm_changes` is each arm's excess over the reference, as a share. `arm_z` is that excess over the noise.
    """

    windows: sparse.csr_matrix
    arm_changes: Floats
    arm_z: Floats


def evenly_spaced(items: Integers, most: int) -> Integers:
    return items[np.linspace(0, len(items) - 1, min(len(items), most)).astype(int)]


class Profiler:
    """Learn each sample's reference in one pass. `kinds` numbers the reference cells' types; others are -1.

    Attributes
    ----------
    is_deep
        The cells that detect enough genes.
    n_reference
        How many of them are reference cells, in each sample.
    n_markers
        How many of the genes at the positions `markers` each cell detects, which saves a pass of its own.
    """

    def __init__(
        self,
        expression: Expression,
        genome: Genome,
        samples: Integers,
        kinds: Integers,
        markers: NDArray[np.int32],
        n_jobs: int | None,
    ) -> None:
        self._expression, self._genome, self._n_jobs = expression, genome, n_jobs
        self._workspace = Workspace()
        # Samples that cannot qualify take no memory, however many there are.
        hopeful = np.bincount(samples, kinds >= 0) >= MIN_REFERENCE
        is_candidate, n_kinds = (kinds >= 0) & hopeful[samples], kinds.max() + 1
        pairs, group_of_candidate = np.unique((samples * n_kinds + kinds)[is_candidate], return_inverse=True)
        groups = np.full(len(samples), -1)
        groups[is_candidate] = group_of_candidate
        self.is_deep, self.n_markers, moments = self._sum_groups(groups, len(pairs), markers)
        sizes = np.bincount(groups[is_candidate & self.is_deep], minlength=len(pairs))
        self.n_reference = np.bincount(samples[(kinds >= 0) & self.is_deep], minlength=len(hopeful))

        usable = np.flatnonzero(self.n_reference >= MIN_REFERENCE)
        slot_of_sample = np.full(len(hopeful), -1)
        slot_of_sample[usable] = np.arange(len(usable))
        self._slots = np.where(self.is_deep, slot_of_sample[samples], -1)
        self._levels = np.empty((len(usable), len(genome.places), 3), np.float32)
        self._empty_bins = np.empty((len(usable), 2, genome.n_bins + 1), np.float32)
        self._arm_sums, self._arm_variances = np.empty((2, len(usable), len(genome.arm_sizes)))
        self._squares = np.empty(len(usable))
        bins, offsets, arms = genome.places.T.astype(np.intp)
        for slot, sample in enumerate(usable):
            own = (pairs // n_kinds == sample) & (sizes > 0)
            by_kind = moments[own, :, 0] / sizes[own, None]
            mean, mean_square = moments[own].sum(axis=0).T / sizes[own].sum() * genome.is_placed
            self._levels[slot] = np.column_stack([by_kind.min(axis=0), by_kind.max(axis=0), mean])
            empty = -np.minimum(self._levels[slot, :, 0], kernels.CLIP)
            self._empty_bins[slot] = [
                np.bincount(bins, weights, genome.n_bins + 1) for weights in (empty, empty * offsets)
            ]
            self._arm_sums[slot] = np.bincount(arms, mean)[: len(genome.arm_sizes)]
            self._arm_variances[slot] = np.bincount(arms, mean_square - mean**2)[: len(genome.arm_sizes)]
            self._squares[slot] = np.sum(mean**2)

    def __getstate__(self) -> dict[str, object]:
        """A cluster's workers get their cells from dask."""
        return vars(self) | {"_expression": None}

    def _map[Result](
        self, function: Callable[[Block], Result], is_read: NDArray[np.bool_] | None = None
    ) -> Iterator[tuple[slice, Result]]:
        expression = self._expression if is_read is None else self._expression.of_cells(is_read)
        return expression.map_blocks(function, total=TARGET_SUM, n_jobs=self._n_jobs, is_portable=True)

    def _sum_groups(
        self, groups: Integers, n_groups: int, markers: NDArray[np.int32]
    ) -> tuple[NDArray[np.bool_], Integers, NDArray[np.float64]]:
        n_genes = len(self._genome.places)
        is_marker = np.isin(np.arange(n_genes), markers)

        def sum_block(block: Block) -> tuple[NDArray[np.bool_], Integers, Integers, NDArray[np.float64]]:
            n_markers = np.zeros(block.n_rows, np.int64)
            if len(markers):
                kernels.count_marked(block.indices, block.indptr, is_marker, n_markers)
            is_deep = np.diff(block.indptr) >= MIN_DETECTED
            rows = np.flatnonzero(is_deep & (groups[block.rows] >= 0))
            present, group = np.unique(groups[block.rows][rows], return_inverse=True)
            sums = np.zeros((len(present), n_genes, 2))
            kernels.add_moments(*block.log1p().arrays, rows, group, sums)
            return is_deep, n_markers, present, sums

        is_deep, moments = np.empty(len(groups), bool), np.zeros((n_groups, n_genes, 2))
        n_markers = np.empty(len(groups), np.int64)
        for rows, (deep, counted, present, sums) in self._map(sum_block):
            is_deep[rows], n_markers[rows] = deep, counted
            moments[present] += sums
        return is_deep, n_markers, moments

    def _smooth(
        self, block: Block, slots: Integers, floors: Floats
    ) -> tuple[Floats, NDArray[np.int32], Integers, NDArray[np.float64]]:
        """Give the values and columns of the windows that are kept, their number a row, and the sums."""
        genome = self._genome
        data, indices = self._workspace.arrays(block.n_rows * genome.n_windows)
        lengths = np.zeros(block.n_rows, np.int64)
        sums = np.zeros((block.n_rows, len(genome.arm_sizes) + kernels.N_SUMS))
        reference = (self._levels, self._empty_bins, floors)
        layout = (genome.places, genome.chromosomes, genome.step)
        kept = kernels.smooth_rows(
            *block.log1p().arrays, slots, *reference, *layout, data, indices, lengths, sums
        )
        return data[:kept].copy(), indices[:kept].copy(), lengths, sums

    def _spread(self) -> NDArray[np.float64]:
        """Estimate the standard deviation of each sample's windows."""
        is_drawn = np.zeros(len(self._slots), bool)
        for cells in members(self._slots, len(self._levels)):
            is_drawn[evenly_spaced(cells, NOISE_CELLS)] = True
        slots, floors = self._slots[is_drawn], np.full(len(self._levels), np.inf, np.float32)

        def moments(block: Block) -> NDArray[np.float64]:
            return self._smooth(block, slots[block.rows], floors)[-1][:, -2:] / self._genome.n_windows

        by_cell = np.vstack([part for _, part in self._map(moments, is_drawn)])
        mean, mean_square = (np.bincount(slots, column) / np.bincount(slots) for column in by_cell.T)
        return np.sqrt(mean_square - mean**2)

    def _arms(self, sums: NDArray[np.float64], slots: Integers) -> tuple[NDArray, NDArray]:
        """Regress each cell on the reference's mean, since depth sets how steeply one follows the other."""
        sizes, n_genes = self._genome.arm_sizes, self._genome.n_genes
        by_arm, squares, products, _ = np.hsplit(sums, len(sizes) + np.arange(3))
        reference = self._arm_sums[slots]
        mean, reference_mean = (values.sum(axis=1, keepdims=True) / n_genes for values in (by_arm, reference))
        covariance = products / n_genes - mean * reference_mean
        slope = covariance / (self._squares[slots, None] / n_genes - reference_mean**2)
        excess = by_arm - sizes * mean - slope * (reference - sizes * reference_mean)
        noise = (squares / n_genes - mean**2 - slope * covariance) * self._arm_variances[slots]
        return excess / np.maximum(by_arm - excess, 1e-6), excess / np.sqrt(np.maximum(noise, 1e-6))

    def profiles(self, dynamic_threshold: float | None) -> Profiles:
        """Profile the deep cells of the samples that have enough reference cells."""
        genome = self._genome
        noise = dynamic_threshold * self._spread() if dynamic_threshold else np.zeros(len(self._levels))
        floors = np.maximum(noise, 1e-30).astype(np.float32)  # Zeros are never stored.

        def profile(block: Block) -> tuple[Floats, NDArray[np.int32], Integers, NDArray]:
            slots = self._slots[block.rows]
            data, indices, lengths, sums = self._smooth(block, slots, floors)
            arms = np.stack(self._arms(sums, slots))[..., genome.arms.index]
            return data, indices, lengths, np.where(slots[:, None] >= 0, arms, np.nan)

        arms = np.empty((2, len(self._slots), len(genome.arms)), np.float32)
        # These grow in place. Joining a list of parts would take twice the memory of the result.
        data, indices, indptr = bytearray(), bytearray(), np.zeros(len(self._slots) + 1, np.int64)
        for rows, (values, columns, lengths, by_arm) in self._map(profile):
            data += values.data
            indices += columns.data
            indptr[1:][rows], arms[:, rows] = lengths, by_arm
        arrays = (np.frombuffer(data, np.float32), np.frombuffer(indices, np.int32), np.cumsum(indptr))
        windows = sparse.csr_matrix(arrays, shape=(len(self._slots), genome.n_windows))
        return Profiles(windows, *arms)
