"""Spearman's correlation with a permutation p-value, for the few samples that studies have."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_EXACT = 100_000
N_DRAWS = 20_000
_DRAWS_AT_ONCE = 1000


class Trend(NamedTuple):
    rho: float
    pvalue: float
    exact: bool


def comparable(x: NDArray[np.integer], subjects: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Choose, from the design alone, the observations that `rank_trend` can use.

    Subjects seen once have nobody to be compared with if they all share one `x`, as when a few of many
    tumours have a matched normal. The smaller part gives way: they, or the others' observations at that `x`.
    """
    is_single = np.bincount(subjects)[subjects] == 1
    if is_single.all() or len(np.unique(x[is_single])) != 1:
        return np.ones(len(x), dtype=bool)
    if is_single.sum() <= len(np.unique(subjects[~is_single])):
        return ~is_single
    return is_single | (x != x[is_single][0])


def rank_trend(
    x: ArrayLike, y: ArrayLike, rng: np.random.Generator, subjects: NDArray[np.integer] | None = None
) -> Trend:
    """Test, on both sides, whether `y` moves with `x`. Where `x` has two values this is the rank-sum test.

    A subject with several observations is compared with itself alone, and the others with each other.
    """
    from scipy.stats import rankdata

    x, y = rankdata(np.asarray(x)), rankdata(np.asarray(y))
    stratum = (
        np.zeros(len(x)) if subjects is None else np.where(np.bincount(subjects)[subjects] > 1, subjects, -1)
    )
    masks = [stratum == name for name in np.unique(stratum)]
    strata = [(x[mask] - x[mask].mean(), y[mask] - y[mask].mean()) for mask in masks]
    observed, spread_x, spread_y = sum((np.array([a @ b, a @ a, b @ b]) for a, b in strata), np.zeros(3))
    if not spread_x:
        return Trend(np.nan, np.nan, False)
    if not spread_y:
        return Trend(np.nan, 1.0, True)

    exact = math.prod(_n_orders(a) for a, _ in strata) <= MAX_EXACT
    null = np.zeros(1)
    for a, b in strata:
        null = np.add.outer(null, _every_sum(a, b)).ravel() if exact else null + _drawn_sums(a, b, rng)
    if not exact:
        null = np.append(null, observed)  # The order that was seen is a draw too, so p is never 0.
    pvalue = np.mean(np.abs(null) >= abs(observed) - 1e-6)
    return Trend(float(observed / np.sqrt(spread_x * spread_y)), float(pvalue), exact)


def _n_orders(x: NDArray) -> int:
    return math.factorial(len(x)) // math.prod(map(math.factorial, np.unique(x, return_counts=True)[1]))


def _every_sum(x: NDArray, y: NDArray) -> NDArray[np.float64]:
    """x @ y for each distinct order of x, grown a place at a time from the values that each has left."""
    values, counts = np.unique(x, return_counts=True)
    left, sums = counts[None], np.zeros(1)
    for weight in y:
        order, value = np.nonzero(left)
        left, sums = left[order], sums[order] + values[value] * weight
        left[np.arange(len(value)), value] -= 1
    return sums


def _drawn_sums(x: NDArray, y: NDArray, rng: np.random.Generator) -> NDArray[np.float64]:
    copies = np.tile(x, (_DRAWS_AT_ONCE, 1))
    return np.concatenate([rng.permuted(copies, axis=1) @ y for _ in range(N_DRAWS // _DRAWS_AT_ONCE)])
