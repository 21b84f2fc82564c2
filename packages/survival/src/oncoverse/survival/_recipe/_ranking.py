"""Stage 2: fit every learner in each fold of the second cohort, and rank them by concordance."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.cluster import cluster_map
from oncoverse.core.compute import progress

from .._concordance import harrell
from .._data import Cohort
from .._learners import LEARNERS, Learners, fit_learners
from .._outcome import Floats
from ._features import Features
from ._lasso import Lasso, deal_folds, patients_of

MAX_CHANCE_OVERLAP = 0.1


def average(folds: list[Learners], values: NDArray[np.floating]) -> Floats:
    """Give patients by learners, each the mean of its folds' models."""
    mean = np.mean([fold.predict(values) for fold in folds], axis=0)
    # The last bits of a product of matrices depend on its size, and must not decide a branch of the stacker.
    return mean.astype(np.float32).astype(np.float64)


@dataclass(frozen=True, repr=False, eq=False)
class Ranking:
    """The result of :func:`oncoverse.survival.tl.rank_learners`.

    Attributes
    ----------
    learners
        From the best to the worst: each one's `label` (m1 to m47), `name`, `family`, and the mean `c_index`
        of the folds with its `sd`. It `is_optimistic` if these patients also chose the features.
    """

    learners: pd.DataFrame
    features: Features
    folds: list[Learners]
    positions: NDArray[np.intp]  # Of each row of `learners` among `LEARNERS`.

    def __repr__(self) -> str:
        best = self.learners.iloc[0]
        return f"Ranking of {len(self.learners)} learners, led by {best['name']} (C {best.c_index:.3f})."


def rank(cohorts: list[Cohort], lasso: Lasso, n_folds: int, seed: int, threads: int) -> Ranking:
    features = lasso.features
    features.check(cohorts)
    values = features.in_training(cohorts).astype(np.float64)
    outcome, fold = deal_folds(cohorts, n_folds, seed)
    seeds = np.random.default_rng(seed).integers(2**31, size=fold.max() + 1)

    def fit(k: int) -> tuple[Learners, list[float]]:
        is_out = fold == k
        learners = fit_learners(values[~is_out], outcome.take(~is_out), seed=int(seeds[k]))
        scores = learners.predict(values[is_out])
        held_out = outcome.take(is_out)
        return learners, [harrell(score, held_out) for score in scores.T]

    fits = progress(cluster_map(fit, range(len(seeds)), threads), total=len(seeds), unit="fold")
    folds, by_fold = zip(*fits, strict=True)
    c_indices = pd.DataFrame(by_fold)  # A fold in which no two patients compare has NaN.
    c_index, spread = c_indices.mean().to_numpy(), c_indices.std().to_numpy()
    order = np.argsort(-c_index, kind="stable")
    table = {
        "label": [f"m{place}" for place in range(1, len(order) + 1)],
        "name": [LEARNERS[at].name for at in order],
        "family": [LEARNERS[at].family for at in order],
        "c_index": c_index[order],
        "sd": spread[order],
        "is_optimistic": len(patients_of(cohorts) & lasso.patients) > MAX_CHANCE_OVERLAP * len(outcome),
    }
    return Ranking(pd.DataFrame(table), features, list(folds), order)
