"""The random survival forest: log-rank splits, Nelson-Aalen leaves, and ensemble mortality as the score."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oncoverse.core.compute import ordered_map, progress
from oncoverse.core.errors import InputError
from oncoverse.core.options import check_sizes

from .._arrays import Arrays
from .._outcome import Floats, Outcome
from ._growth import MAX_ROWS, SCORE_UNIT, Codes, Integers, State, grow_survival_trees
from ._levels import Levels, code_levels
from ._trees import Trees, as_singles, read_array

BATCH_ROWS = 2**19  # Trees are grown in batches of at most about this many rows, all told.


def tree_seeds(seed: int, n_trees: int) -> State:
    """Fewer trees get the first of the same seeds, so a small forest is the start of a larger one."""
    return np.random.PCG64(seed).random_raw(n_trees)


@dataclass(frozen=True)
class Forest:
    """`out_of_bag` scores each training row by the trees that did not draw it. A restored forest has none."""

    trees: Trees
    n_features: int
    out_of_bag: Floats = field(default_factory=lambda: np.empty(0))

    def predict(self, features: NDArray[Any], *, threads: int = 1) -> Floats:
        """Give the mortality: the cumulative hazard, summed over the training set's distinct event times."""
        values, n_trees = as_singles(features, self.n_features), len(self.trees)
        blocks = np.array_split(values, max(threads, len(values) // 4096))
        sums = ordered_map(lambda block: self.trees.sums(block, [n_trees])[0], blocks, threads)
        return np.concatenate(list(sums)) / n_trees

    def arrays(self) -> dict[str, NDArray[Any]]:
        return self.trees.arrays() | {"n_features": np.array(self.n_features)}

    @classmethod
    def restore(cls, arrays: Arrays) -> Forest:
        n_features = int(read_array(arrays, "n_features", "iu", 0))
        return cls(Trees.restore(arrays, n_features), n_features)


def _common_clock(outcome: Outcome) -> Floats:
    """Measure time in each stratum's own cumulative hazard, so that strata can share risk sets."""
    clock = np.empty(len(outcome))
    for stratum in np.unique(outcome.strata):
        rows = outcome.strata == stratum
        _, place, counts = np.unique(outcome.time[rows], return_inverse=True, return_counts=True)
        clock[rows] = np.cumsum(np.bincount(place, outcome.event[rows]) / np.cumsum(counts[::-1])[::-1])[
            place
        ]
    return clock


@dataclass(frozen=True)
class ForestData:
    """A training set made ready for trees, sorted by time. `order` gives the caller's row for each."""

    levels: Levels
    n_later: Floats  # The distinct event times from the last one that the row lived to see.
    event: Codes
    order: Integers

    @classmethod
    def prepare(cls, features: NDArray[Any], outcome: Outcome, *, threads: int = 1) -> ForestData:
        values = as_singles(features)
        if len(values) != len(outcome):
            raise InputError(
                f"There are features for {len(values)} patients but outcomes for {len(outcome)}."
            )
        if not values.size or len(values) > MAX_ROWS:
            raise InputError(
                f"Trees need a feature and 1 to {MAX_ROWS:,} patients; got the shape {values.shape}."
            )
        clock = _common_clock(outcome)
        order = np.lexsort((outcome.time, ~outcome.event, clock))
        event, event_times = outcome.event[order].astype(np.uint8), np.unique(clock[outcome.event])
        n_later = len(event_times) + 1 - np.searchsorted(event_times, clock[order], side="right")
        return cls(code_levels(values, order, threads), n_later.astype(np.float64), event, order)

    def varying(self, columns: ArrayLike | slice = slice(None)) -> Integers:
        """Drop the constant columns, which would only waste draws."""
        chosen = np.arange(len(self.levels.n_levels))[columns]  # type: ignore[index]
        return chosen[self.levels.n_levels[chosen] > 1]

    def _grow(
        self, usable: Integers, seeds: State, min_leaf: int, n_tried: int | None
    ) -> tuple[Trees, Integers]:
        n = len(self.order)
        trees, sums = Trees.room(len(seeds), 2 * (n // min_leaf) + 1), np.zeros((n, 2), np.int64)
        n_tried = min(n_tried or math.ceil(math.sqrt(len(usable))), len(usable))
        grow_survival_trees(
            *self.levels, self.n_later, self.event, usable, n_tried, int(min_leaf), seeds, sums, *trees.fields
        )
        return trees, sums

    def _means(self, sums: Integers) -> Floats:
        """A row that every tree drew gets the mean of all the scores."""
        total, count = sums.T
        scores = np.empty(len(total))
        scores[self.order] = total / np.maximum(count, 1)
        if not count.all():
            scores[self.order[count == 0]] = scores.sum() / (np.count_nonzero(count) or 1)
        return scores * SCORE_UNIT

    def out_of_bag(
        self, columns: ArrayLike, *, n_trees: int = 100, min_leaf: int = 30, seed: int = 0
    ) -> Floats:
        """Score the rows by a forest on some columns, given by position or as a mask."""
        check_sizes(1, n_trees=n_trees, min_leaf=min_leaf)
        usable = self.varying(np.asarray(columns))
        return self._means(self._grow(usable, tree_seeds(seed, n_trees), min_leaf, None)[1])

    def grow(
        self, *, n_trees: int, min_leaf: int, seed: int, threads: int = 1, n_tried: int | None = None
    ) -> Forest:
        check_sizes(1, n_trees=n_trees, min_leaf=min_leaf)
        usable, seeds = self.varying(), tree_seeds(seed, n_trees)
        size = max(min(-(-n_trees // threads), BATCH_ROWS // len(self.order)), 1)
        batches = [seeds[start : start + size] for start in range(0, n_trees, size)]
        grown = ordered_map(lambda batch: self._grow(usable, batch, min_leaf, n_tried), batches, threads)
        parts, sums = [], np.zeros((len(self.order), 2), np.int64)
        for trees, more in (
            progress(grown, total=len(batches), unit="batch") if len(batches) > threads else grown
        ):
            parts.append(trees.first(len(trees)))
            sums += more
        return Forest(Trees.joined(parts), len(self.levels.n_levels), self._means(sums))


def grow_forest(
    features: NDArray[Any],
    outcome: Outcome,
    *,
    n_trees: int = 100,
    min_leaf: int = 30,
    seed: int = 0,
    threads: int = 1,
) -> Forest:
    """Each leaf holds at least `min_leaf` draws of its tree's bootstrap."""
    data = ForestData.prepare(features, outcome, threads=threads)
    return data.grow(n_trees=n_trees, min_leaf=min_leaf, seed=seed, threads=threads)
