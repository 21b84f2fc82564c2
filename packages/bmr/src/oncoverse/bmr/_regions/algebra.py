"""Set operations on the genome's single axis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._blocks import Blocks, Ints
from .._genome import Genome
from .search import Positions

_FAR = np.iinfo(np.int64).max


def running_total(values: NDArray[np.number] | NDArray[np.bool_]) -> Ints:
    """The sum before each value, and then the sum of all."""
    return np.cumulative_sum(values, dtype=np.int64, include_initial=True)


def ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Give every number of every range, after the index of the range that holds it."""
    sizes = np.maximum(stop - first, 0)
    which = np.repeat(np.arange(len(first)), sizes)
    return which, np.arange(len(which)) + (first - running_total(sizes)[:-1])[which]


@dataclass(frozen=True)
class Regions:
    """A set of bases, as sorted stretches that do not touch. One may run on into the next chromosome."""

    start: Ints
    end: Ints

    @classmethod
    def union(cls, start: Ints, end: Ints) -> Regions:
        is_real = end > start
        # Starts and ends can be sorted apart: the nth start opens a stretch if n ends lie before it.
        start, end = np.sort(start[is_real]), np.sort(end[is_real])
        is_break = np.ones(len(start) + 1, dtype=bool)
        is_break[1:-1] = start[1:] > end[:-1]
        return cls(start[is_break[:-1]], end[is_break[1:]])

    @classmethod
    def covering(cls, *sets: Blocks | Regions) -> Regions:
        none = np.empty(0, dtype=np.int64)
        start = np.concatenate([none, *(each.start for each in sets)])
        return cls.union(start, np.concatenate([none, *(each.end for each in sets)]))

    @cached_property
    def _before(self) -> Ints:
        return running_total(self.end - self.start)

    @cached_property
    def _next_start(self) -> Ints:
        return np.append(self.start, _FAR)

    @cached_property
    def _ends(self) -> Positions:
        return Positions(self.end)

    @property
    def n_bases(self) -> int:
        return int(self._before[-1])

    def bases_before(self, positions: Ints) -> Ints:
        passed = self._ends.count_below(positions)
        return self._before[passed] + np.maximum(positions - self._next_start[passed], 0)

    def holds(self, positions: Ints) -> NDArray[np.bool_]:
        return self._next_start[np.searchsorted(self.end, positions, side="right")] <= positions

    def complement(self) -> Regions:
        return Regions(np.append(-1, self.end), self._next_start)

    def minus(self, other: Regions) -> Regions:
        left = cut(singles(self.start, self.end), other.complement())
        return Regions(left.start, left.end)


def singles(start: Ints, end: Ints) -> Blocks:
    """Intervals of one block each."""
    return Blocks(np.arange(len(start) + 1), start, end)


def chromosomes(genome: Genome) -> Blocks:
    return singles(genome.offsets[:-1], genome.offsets[1:])


def merged(owner: Ints, start: Ints, end: Ints, n_intervals: int) -> Blocks:
    """Sort each interval's blocks, and join those that touch."""
    lane = int(end.max(initial=0)) + 1  # Each interval gets a copy of the axis to itself.
    union = Regions.union(owner * lane + start, owner * lane + end)
    owner = union.start // lane
    indptr = running_total(np.bincount(owner, minlength=n_intervals))
    return Blocks(indptr, union.start - owner * lane, union.end - owner * lane)


def cut(blocks: Blocks, regions: Regions) -> Blocks:
    """Keep what lies in the regions. An interval may be left with no block."""
    first = np.searchsorted(regions.end, blocks.start, side="right")
    stop = np.searchsorted(regions.start, blocks.end)
    block, region = ranges(first, stop)
    start = np.maximum(blocks.start[block], regions.start[region])
    end = np.minimum(blocks.end[block], regions.end[region])
    return Blocks(running_total(stop - first)[blocks.indptr], start, end)
