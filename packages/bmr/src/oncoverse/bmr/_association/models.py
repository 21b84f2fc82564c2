"""Tests of genes' expression against the mutations in their elements, many at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from .._cohort import Floats, Mask

type Rows = NDArray[np.intp]

Z_95 = 1.959964
MAX_LOG_FOLD = 14.0  # Past a million-fold, a change is reported as 0 or infinite.


class Effects(NamedTuple):
    fold_change: Floats
    lower: Floats
    upper: Floats
    pvalue: Floats


@dataclass(frozen=True)
class Donors:
    """A row for each test and a column for each donor. One who is not used has zeros throughout.

    `expression` is on a linear scale. `tissue` is one row of codes, which all tests share.
    """

    is_used: Mask
    expression: Floats
    is_mutated: Mask
    copy_number: Floats
    tissue: NDArray[np.integer]

    @classmethod
    def of(
        cls, expression: Floats, is_mutated: Mask, copy_number: Floats, tissue: NDArray[np.integer]
    ) -> Donors:
        """Leave out those with a NaN or a negative code."""
        is_used = np.isfinite(expression + copy_number) & (tissue >= 0)
        levels, copies = (np.where(is_used, values, 0.0) for values in (expression, copy_number))
        return cls(is_used, levels, is_mutated & is_used, copies, tissue)

    def take(self, rows: Mask) -> Donors:
        return Donors(
            self.is_used[rows],
            self.expression[rows],
            self.is_mutated[rows],
            self.copy_number[rows],
            self.tissue,
        )

    @property
    def is_wild_type(self) -> Mask:
        return self.is_used & ~self.is_mutated

    @cached_property
    def in_tissue(self) -> Mask:
        """A row for each tissue."""
        return np.unique(self.tissue)[:, None] == self.tissue

    def comparable(self) -> Donors:
        """Those whose tissue has both mutated and wild-type donors."""
        has_both = (self.is_mutated @ self.in_tissue.T) & (self.is_wild_type @ self.in_tissue.T)
        levels = np.where(self.is_used & (has_both @ self.in_tissue), self.expression, np.nan)
        return Donors.of(levels, self.is_mutated, self.copy_number, self.tissue)

    def covariates(self) -> tuple[Floats, NDArray[np.integer]]:
        """For each test, orthonormal rows that span tissue and copy number, and how many are not zero."""
        tissues = _unit(self.is_used[:, None] & self.in_tissue, 0)
        sizes = np.linalg.vector_norm(self.copy_number, axis=1, keepdims=True)
        copies = _unit(_residuals(self.copy_number, tissues), 1e-9 * sizes)
        basis = np.concatenate([tissues, copies[:, None]], axis=1)
        return basis, basis.any(axis=2).sum(axis=1)


def _unit(vectors: Floats | Mask, negligible: Floats | float) -> Floats:
    sizes = np.linalg.vector_norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(sizes > negligible, sizes, np.inf)


def _residuals(values: Floats | Mask, basis: Floats) -> Floats:
    return values - np.vecmat(np.matvec(basis, values), basis)


def _inverse_gram(design: Floats, weight: Floats) -> Floats:
    return np.linalg.pinv(design * weight[:, None] @ design.mT, hermitian=True, rtol=1e-14)


def _fit(design: Floats, response: Floats, is_used: Mask, *, is_binary: bool) -> tuple[Floats, Floats]:
    """Fit logistic or Poisson models by Newton's method. Gives the coefficients and the means."""
    mean = (response + response.mean(axis=1, where=is_used, keepdims=True)) / 2
    link = special.logit(mean) if is_binary else np.log(mean)
    coefficients, rows = np.empty(design.shape[:2]), np.arange(len(design))
    for _ in range(50):
        own, before = design[rows], mean[rows]
        weight = before * (1 - before) if is_binary else before
        working = np.matvec(own, weight * link[rows] + response[rows] - before)
        coefficients[rows] = np.matvec(_inverse_gram(own, weight), working)
        link[rows] = np.vecmat(coefficients[rows], own).clip(-30, 30)
        mean[rows] = special.expit(link[rows]) if is_binary else np.exp(link[rows])
        if not len(rows := rows[np.abs(mean[rows] - before).max(axis=1) >= 1e-9]):
            break
    return coefficients, mean * is_used


def quasi_poisson(donors: Donors) -> Effects:
    """The paper's test: the fall in deviance over Pearson's dispersion, against chi-squared."""
    is_used, (covariates, n_covariates) = donors.is_used, donors.covariates()
    level = donors.expression / donors.expression.mean(axis=1, where=is_used, keepdims=True)
    design = np.concatenate([covariates, donors.is_mutated[:, None]], axis=1, dtype=np.float64)
    coefficients, mean = _fit(design, level, is_used, is_binary=False)
    null_mean = _fit(covariates, level, is_used, is_binary=False)[1]
    pearson = ((level - mean) ** 2 / np.where(is_used, mean, 1)).sum(axis=1)
    dispersion = np.maximum(pearson / (is_used.sum(axis=1) - n_covariates - 1), 1e-12)
    fall = 2 * (special.kl_div(level, null_mean) - special.kl_div(level, mean)).sum(axis=1)
    error = np.sqrt(dispersion * _inverse_gram(design, mean)[:, -1, -1])
    with np.errstate(over="ignore"):
        fold, lower, upper = np.exp(coefficients[:, -1] + Z_95 * error * np.array([[0], [-1], [1]]))
    return Effects(fold, lower, upper, special.chdtrc(1, np.maximum(fall, 0) / dispersion))


def _tilted(scores: Floats, chance: Floats, tilt: Floats) -> tuple[Floats, Floats, Floats]:
    """Raise each chance's log odds by its score times the tilt.

    Gives the mean and the variance of the sum of the scores drawn, and each donor's normalising factor.
    """
    raised = chance * np.exp(tilt[:, None] * scores)
    factor = 1 - chance + raised
    means = scores * raised / factor
    return means.sum(axis=1), np.vecdot(means, scores * (1 - chance) / factor), factor


def _saddlepoint_z(scores: Floats, chance: Floats, total: Floats, sign: Floats) -> Floats:
    """Where `total` lies among sums of scores that are each drawn with their chance, as a normal deviate."""
    scores, total = scores * sign[:, None], total * sign
    tilt, low = np.zeros((2, len(total)))
    high, rows = 40 / np.abs(scores).max(axis=1), np.arange(len(total))
    for _ in range(60):  # Newton's method, or bisection where that would leave the bracket.
        now = tilt[rows]
        mean, variance, _ = _tilted(scores[rows], chance[rows], now)
        is_short = mean < total[rows]
        low[rows], high[rows] = np.where(is_short, now, low[rows]), np.where(is_short, high[rows], now)
        step = now + (total[rows] - mean) / variance
        tilt[rows] = np.where((low[rows] <= step) & (step <= high[rows]), step, (low + high)[rows] / 2)
        if not len(rows := rows[np.abs(tilt[rows] - now) > 1e-6 * now]):
            break
    _, variance, factor = _tilted(scores, chance, tilt)
    root = np.sqrt(2 * (tilt * total - np.log(factor).sum(axis=1)))
    # The correction grows without bound at the edge of what is possible, where `root` alone is near.
    return sign * (root + np.clip(np.log(tilt * np.sqrt(variance) / root) / root, -1, 1))


class _RankStatistic:
    """A score test on ranks. It takes who is mutated as random, and assumes no shape for expression."""

    def __init__(self, donors: Donors) -> None:
        self._donors = donors = donors.comparable()
        self._basis, n_covariates = donors.covariates()
        self._chance = _fit(
            self._basis, donors.is_mutated.astype(np.float64), donors.is_used, is_binary=True
        )[1]
        weight = self._chance * (1 - self._chance)
        self._projection = _inverse_gram(self._basis, weight) @ (self._basis * weight[:, None])
        # Residuals understate the variance.
        self._shrinkage = np.sqrt(1 - n_covariates / donors.is_used.sum(axis=1))

    def _normal_scores(self, log_fold: Floats, rows: Rows) -> Floats:
        """The normal quantile of each donor's mid-rank in its tissue."""
        donors, is_used = self._donors, self._donors.is_used[rows]
        levels = donors.expression[rows] * np.where(donors.is_mutated[rows], np.exp(-log_fold)[:, None], 1)
        levels[~is_used] = np.inf
        shares = np.empty_like(levels)
        for own in donors.in_tissue:
            sizes = np.maximum(is_used[:, own].sum(axis=1, keepdims=True), 1)
            shares[:, own] = (stats.rankdata(levels[:, own], axis=1) - 0.5) / sizes
        return special.ndtri(np.where(is_used, shares, 0.5))

    def deviate(self, log_fold: Floats, rows: Rows) -> Floats:
        """Give these tests' normal deviates, once a fold change is undone in the mutated."""
        scores, chance = self._normal_scores(log_fold, rows), self._chance[rows]
        scores -= np.vecmat(np.matvec(self._projection[rows], scores), self._basis[rows])
        total = np.vecdot(scores, self._donors.is_mutated[rows])
        spread = np.sqrt(np.vecdot(scores**2, chance * (1 - chance)))
        # With next to no spread, the covariates leave nothing to compare.
        z = (total - np.vecdot(scores, chance)) / np.where(spread < 1e-4, np.inf, spread)
        far = np.abs(z) >= 1  # The saddlepoint is unstable near the mean, where it hardly matters.
        z[far] = _saddlepoint_z(scores[far], chance[far], total[far], np.sign(z[far]))
        return self._shrinkage[rows] * z

    def at(self, log_fold: float) -> Floats:
        return self.deviate(np.full(len(self._chance), log_fold), np.arange(len(self._chance)))


def rank_pvalues(donors: Donors) -> Floats:
    return 2 * special.ndtr(-np.abs(_RankStatistic(donors).at(0)))


def rank_test(donors: Donors) -> Effects:
    """The interval holds the fold changes that, once undone, leave nothing for the test to find."""
    from scipy.optimize.elementwise import find_root

    statistic = _RankStatistic(donors)
    highest, observed, lowest = map(statistic.at, (-MAX_LOG_FOLD, 0, MAX_LOG_FOLD))
    wanted = np.array([[0], [Z_95], [-Z_95]])
    log_folds = np.select([highest < wanted, lowest > wanted], [-np.inf, np.inf], np.nan)
    which, rows = np.nonzero(np.isnan(log_folds))
    # Searching on one side of no change keeps the interval in step with the p-value.
    start = np.where(observed > wanted, 0, -MAX_LOG_FOLD)[which, rows]
    log_folds[which, rows] = find_root(  # type: ignore[call-overload]
        lambda log_fold, row, z: statistic.deviate(log_fold, row.astype(np.intp)) - z,
        (start, start + MAX_LOG_FOLD),
        args=(rows, wanted[which, 0]),
        tolerances={"xatol": 1e-3},
    ).x
    fold, lower, upper = np.exp(log_folds)
    return Effects(fold, lower, upper, 2 * special.ndtr(-np.abs(observed)))


def obstacles(donors: Donors, min_donors: int) -> NDArray[np.str_]:
    """Say for each test why these donors do not allow it, or give ""."""
    compared = donors.comparable()
    is_used, levels, (basis, n_covariates) = compared.is_used, compared.expression, compared.covariates()
    is_explained = np.abs(_residuals(compared.is_mutated, basis)).max(axis=1) < 1e-8
    reasons = {
        f"fewer than {min_donors} mutated donors have data": donors.is_mutated.sum(axis=1) < min_donors,
        f"fewer than {min_donors} wild-type donors have data": donors.is_wild_type.sum(axis=1) < min_donors,
        "no tissue has both mutated and wild-type donors": ~is_used.any(axis=1),
        "expression does not vary": levels.min(axis=1, where=is_used, initial=np.inf) == levels.max(axis=1),
        "mutations cannot be told from copy number and tissue": is_explained
        | (is_used.sum(axis=1) < n_covariates + 2),
    }
    return np.select(list(reasons.values()), list(reasons), "")
