"""Intervals for metrics whose cells come from a few samples.

Leaving out each sample in turn gives a metric's variance. That sets how many independent cells the data are
worth, and the interval is Clopper and Pearson's for that many (the method of Korn and Graubard).
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.counts import ratio

from ._metrics import Floats

TAIL = 0.025


def jackknife_interval(value: float, without: Floats, bases: list[NDArray]) -> tuple[float, float]:
    """`without` is the metric with each sample left out.

    `bases` counts the cells of each sample that the metric rests on, in one class or in each of two.
    """
    from scipy.special import betaincinv, ndtri, stdtrit

    variance = np.sum((without - value) ** 2)
    if min(map(np.count_nonzero, bases)) < 2 or np.isnan(variance):
        return np.nan, np.nan
    n_cells = len(bases) * min(base.sum() for base in bases)
    # Kish's count: a few large samples among small ones show the variance no better than those few.
    n_samples = min(1 / np.sum((base / base.sum()) ** 2) for base in bases)
    worth = min(n_cells, value * (1 - value) / variance) if variance > 0 and 0 < value < 1 else n_cells
    worth *= (ndtri(TAIL) / stdtrit(max(n_samples - 1, 1), TAIL)) ** 2
    hits, misses = worth * value, worth * (1 - value)
    return (
        float(betaincinv(hits, misses + 1, TAIL)) if value > 0 else 0.0,
        float(betaincinv(hits + 1, misses, 1 - TAIL)) if value < 1 else 1.0,
    )


def aurocs_without(truth: NDArray[np.bool_], scores: Floats, samples: NDArray, n_samples: int) -> Floats:
    """The AUROC with each sample left out, by taking away the pairs of cells that it is part of."""
    ranked = pd.Series(scores)
    # A cell's rank, less its rank in its own class, counts the cells of the other class below it.
    below = (ranked.rank() - ranked.groupby(truth).rank()).to_numpy()
    below_in_sample = (ranked.groupby(samples).rank() - ranked.groupby(2 * samples + truth).rank()).to_numpy()
    ordered_pairs = np.where(truth, below - below_in_sample, truth.sum() - below)
    n_malignant, n_normal = (kind.sum() - np.bincount(samples, kind, n_samples) for kind in (truth, ~truth))
    return ratio(below[truth].sum() - np.bincount(samples, ordered_pairs, n_samples), n_malignant * n_normal)
