"""The 47 learners of the 3S-MMR recipe, fitted together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.errors import ModelFileError

from .._arrays import Arrays
from .._outcome import Floats, Outcome
from ._boosting import boost_trees
from ._coxboost import coxboost_path
from ._forest import ForestData
from ._growth import Integers
from ._stepwise import stepwise_cox
from ._svm import survival_svms
from ._trees import Trees, as_singles, read_array

DIRECTIONS = ("forward", "backward", "both")
MIN_LEAVES, FOREST_SIZES = (5, 10, 15, 30), (50, 100, 200, 500)
N_STEPS = (50, 100, 150, 200, 250, 300)
DEPTHS, BOOSTING_SIZES = (1, 2, 5, 10), (20, 50, 100, 200)
COSTS = (0.1, 0.5, 1.0, 5.0, 10.0, 50.0)


class Learner(NamedTuple):
    name: str
    family: str
    settings: str


def _family(stem: str, family: str, **grid: Sequence[object]) -> list[Learner]:
    points = [[*map(str, point)] for point in product(*grid.values())]
    return [
        Learner("_".join([stem, *point]), family, ", ".join(map("=".join, zip(grid, point, strict=True))))
        for point in points
    ]


# Settings have the names that the R packages give them.
LEARNERS = (
    *_family("cox", "stepwise Cox", direction=DIRECTIONS),
    *_family("forest", "survival forest", nodesize=MIN_LEAVES, ntree=FOREST_SIZES),
    *_family("coxboost", "CoxBoost", stepno=N_STEPS),
    *_family("gbm", "gradient boosting", depth=DEPTHS, ntree=BOOSTING_SIZES),
    *_family("svm", "survival SVM", gamma=[f"{cost:g}" for cost in COSTS]),
)
# For each learner, its sequence of trees and how many of them it reads. Forests come first; -1 is none.
_SEQUENCE, _N_TREES = np.array(
    [(-1, 0)] * len(DIRECTIONS)
    + [*product(range(len(MIN_LEAVES)), FOREST_SIZES)]
    + [(-1, 0)] * len(N_STEPS)
    + [*product(range(len(MIN_LEAVES), len(MIN_LEAVES) + len(DEPTHS)), BOOSTING_SIZES)]
    + [(-1, 0)] * len(COSTS)
).T


def _trees_needed(positions: Integers) -> dict[int, int]:
    """Within a sequence the learners come in rising size, so the last one counts."""
    return {int(_SEQUENCE[at]): int(_N_TREES[at]) for at in np.sort(positions) if _SEQUENCE[at] >= 0}


@dataclass(frozen=True)
class Learners:
    """Fitted learners, at these `positions` in `LEARNERS`. Tree learners' rows of `coefficients` are zero."""

    positions: Integers
    centre: Floats
    coefficients: Floats
    sequences: dict[int, Trees]

    def __len__(self) -> int:
        return len(self.positions)

    def predict(self, features: NDArray[Any]) -> Floats:
        """Give patients by learners. Higher is worse."""
        singles = as_singles(features, len(self.centre))
        # Without BLAS, whose rounding depends on a row's place, equal patients tie exactly.
        scores = np.einsum("pf,lf->pl", np.ascontiguousarray(features - self.centre), self.coefficients)
        for sequence, trees in self.sequences.items():
            readers = _SEQUENCE[self.positions] == sequence
            counts, place = np.unique(_N_TREES[self.positions[readers]], return_inverse=True)
            sums = trees.sums(singles, counts.tolist()).T
            scores[:, readers] = (sums / counts if sequence < len(MIN_LEAVES) else sums)[:, place]
        return scores

    def select(self, positions: Sequence[int] | NDArray[Any]) -> Learners:
        """Keep these columns of `predict`, in this order, and only the trees that they read."""
        kept = self.positions[np.asarray(positions)]
        sequences = {at: self.sequences[at].first(n_trees) for at, n_trees in _trees_needed(kept).items()}
        return Learners(kept, self.centre, self.coefficients[np.asarray(positions)], sequences)

    def arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {"positions": self.positions, "centre": self.centre, "coefficients": self.coefficients}
        for sequence, trees in self.sequences.items():
            arrays |= trees.arrays(f"trees{sequence}_")
        return arrays

    @classmethod
    def restore(cls, arrays: Arrays) -> Learners:
        positions = read_array(arrays, "positions", "iu", 1).astype(np.int64)
        centre, coefficients = (
            read_array(arrays, "centre", "f", 1),
            read_array(arrays, "coefficients", "f", 2),
        )
        is_known = (positions >= 0) & (positions < len(LEARNERS))
        if not is_known.all() or coefficients.shape != (len(positions), len(centre)):
            raise ModelFileError("The model is damaged: its learners do not match their coefficients.")
        needed = _trees_needed(positions)
        sequences = {at: Trees.restore(arrays, len(centre), f"trees{at}_") for at in needed}
        if any(len(sequences[at]) != n_trees for at, n_trees in needed.items()):
            raise ModelFileError("The model is damaged: a learner has the wrong number of trees.")
        return cls(positions, centre.astype(np.float64), coefficients.astype(np.float64), sequences)


def _linear_learners(features: Floats, outcome: Outcome) -> Floats:
    """Give the coefficients of the stepwise models, then CoxBoost's, then the SVMs'."""
    varying = np.flatnonzero(np.ptp(features, axis=0) > 0)
    coefficients = np.zeros((np.count_nonzero(_SEQUENCE < 0), features.shape[1]))
    if len(varying) and outcome.n_events:
        values = features.take(varying, axis=1)
        spread = values.std(axis=0, ddof=1)
        standard = (values - values.mean(axis=0)) / spread
        stepwise, path = stepwise_cox(standard, outcome), coxboost_path(standard, outcome, max(N_STEPS))
        coefficients[:, varying] = [
            *(stepwise[direction] / spread for direction in DIRECTIONS),
            *(path[n_steps] / spread for n_steps in N_STEPS),
            *-survival_svms(values, outcome, COSTS),  # They predict time, so lower is worse.
        ]
    return coefficients


def fit_learners(features: NDArray[Any], outcome: Outcome, *, seed: int) -> Learners:
    """Fit all of `LEARNERS`. Those that differ only in length are the first trees or steps of one run."""
    data, values = ForestData.prepare(features, outcome), np.asarray(features, np.float64)
    seeds = iter(np.random.SeedSequence(seed).generate_state(len(MIN_LEAVES) + len(DEPTHS)).tolist())
    sequences = [
        *(data.grow(n_trees=max(FOREST_SIZES), min_leaf=size, seed=next(seeds)).trees for size in MIN_LEAVES),
        *(boost_trees(data, n_trees=max(BOOSTING_SIZES), depth=depth, seed=next(seeds)) for depth in DEPTHS),
    ]
    coefficients = np.zeros((len(LEARNERS), values.shape[1]))
    coefficients[_SEQUENCE < 0] = _linear_learners(values, outcome)
    return Learners(np.arange(len(LEARNERS)), values.mean(axis=0), coefficients, dict(enumerate(sequences)))
