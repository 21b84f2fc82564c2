"""Stage 3: choose learners, and join them by a survival forest or by their average."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._arrays import arrays_under, named_arrays
from .._concordance import harrell
from .._data import Cohort
from .._learners import Forest, ForestData, Learners, grow_forest
from .._outcome import Floats
from ._genetic import evolve
from ._lasso import MIN_EVENTS, require_events
from ._options import Options
from ._ranking import Ranking, average

PAPER_LEAF = 30
MIN_LEAVES = 5  # Leaves shrink in a small cohort, where the paper's would leave the trees unsplit.
ROWS_IN_BLOCK = 4096


@dataclass(frozen=True)
class Ensemble:
    """The chosen learners of each fold. Without a `stacker` they are summed with the weights of `mix`."""

    folds: list[Learners]
    stacker: Forest | None
    mix: Floats
    centre: float = 0.0
    spread: float = 1.0

    def join(self, scores: Floats) -> Floats:
        joined = (scores * self.mix).sum(axis=1) if self.stacker is None else self.stacker.predict(scores)
        return (joined - self.centre) / self.spread

    def predict(self, values: NDArray[np.floating]) -> Floats:
        blocks = np.split(values.astype(np.float64), range(ROWS_IN_BLOCK, len(values), ROWS_IN_BLOCK))
        return np.concatenate([self.join(average(self.folds, block)) for block in blocks])

    def arrays(self) -> dict[str, NDArray[Any]]:
        parts = {f"fold{k}": fold.arrays() for k, fold in enumerate(self.folds)}
        own = {
            "n_folds": np.array(len(self.folds)),
            "mix": self.mix,
            "scale": np.array([self.centre, self.spread]),
        }
        return own | named_arrays(**parts, stacker=self.stacker.arrays() if self.stacker else {})

    @classmethod
    def restore(cls, arrays: Mapping[str, NDArray[Any]]) -> Ensemble:
        folds = [Learners.restore(arrays_under(arrays, f"fold{k}")) for k in range(int(arrays["n_folds"]))]
        stacker = arrays_under(arrays, "stacker")
        return cls(
            folds, Forest.restore(stacker) if stacker else None, arrays["mix"], *arrays["scale"].tolist()
        )


@dataclass(frozen=True)
class Stacking:
    """`score` is the training patients', out of bag if there is a stacker."""

    ensemble: Ensemble
    learners: pd.DataFrame
    progress: pd.DataFrame
    score: Floats


def stack(cohorts: list[Cohort], ranking: Ranking, options: Options, seed: int, threads: int) -> Stacking:
    outcome = require_events(cohorts, MIN_EVENTS)
    ranking.features.check(cohorts)
    scores = average(ranking.folds, ranking.features.in_training(cohorts).astype(np.float64))
    min_leaf = options.min_leaf or max(min(PAPER_LEAF, len(outcome) // MIN_LEAVES), 1)
    settings = {"n_trees": options.n_trees, "min_leaf": min_leaf, "seed": seed}
    ranks = np.arange({"top5": 5, "top10": 10}.get(options.ensemble, len(ranking.positions)))
    history = pd.DataFrame({"generation": np.empty(0, np.int64)})
    if options.ensemble == "search":
        data = ForestData.prepare(scores, outcome)

        def concordance(subset: NDArray[np.intp]) -> float:
            out_of_bag = data.out_of_bag(np.sort(ranking.positions[subset]), **settings)
            return float(np.nan_to_num(harrell(out_of_bag, outcome), nan=0.5))

        ranks, history = evolve(concordance, len(ranks), options, seed, threads)
    chosen = np.sort(ranking.positions[ranks])
    scores, folds = scores[:, chosen], [fold.select(chosen) for fold in ranking.folds]
    if options.ensemble.startswith("top"):
        # Forests and Cox models score in different units, so each counts in its own standard deviations.
        spread = scores.std(axis=0)
        ensemble = Ensemble(folds, None, 1 / np.where(spread > 1e-9, spread, np.inf))
        score = ensemble.join(scores)
    else:
        stacker = grow_forest(scores, outcome, **settings, threads=threads)
        ensemble, score = Ensemble(folds, stacker, np.empty(0)), stacker.out_of_bag
    ensemble = replace(ensemble, centre=float(np.median(score)), spread=float(score.std()) or 1.0)
    return Stacking(
        ensemble,
        ranking.learners.assign(is_chosen=np.isin(ranking.positions, chosen)),
        history,
        (score - ensemble.centre) / ensemble.spread,
    )
