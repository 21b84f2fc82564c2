"""How far true rates stray from the model's, estimated so that drivers do not count as noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special

from .._blocks import Ints
from .._cohort import Floats
from .counts import log_pmf

# The share of intervals that are drivers is unknown, so the likelihood is averaged over these.
_DRIVER_SHARES = np.array([1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2])
_DRIVER_COUNTS = np.array([3, 10, 30])
_LEAST_FOLD = 4
# A wide prior on log dispersion, which matters only where a type has a few dozen mutations.
_PRIOR_CENTRE, _PRIOR_SD = np.log(0.1), 1.5
_RANGE = np.log([1e-4, 30])
_MAX_ROWS, _MAX_COUNTS = 500_000, 4_000_000  # Past either, a sample of the rows is enough.
_NARROWINGS, _WIDENINGS, _WIDE_SHARES = (0.5, 0.7, 0.85, 1), (0.02, 0.04, 0.08, 0.16), (0.01, 0.03, 0.1)
_ALIKE_BELOW = 0.02  # With less dispersion, the inverse Gaussian's tail is the log-normal's.
_CLEAR_GAIN = 4  # In log likelihood.
LENGTH_POWERS = (0.0, 0.35, 0.7)  # Errors average out along an interval, to an extent that is estimated.


@dataclass(frozen=True)
class Null:
    """Expected counts. Where donors saturate, a count's dispersion is `gain * rate's - relief`."""

    mean: Floats
    gain: Floats
    relief: Floats

    @classmethod
    def unsaturated(cls, mean: Floats) -> Null:
        return cls(mean, np.ones(len(mean)), np.zeros(len(mean)))

    def dispersion(self, of_rates: Floats) -> Floats:
        return np.maximum(self.gain * of_rates - self.relief, 0)


def _log_driver_pmf(counts: Ints, means: Floats) -> Floats:
    """Roughly the chance of a count if the rate is raised by any factor from fourfold up."""
    least = np.maximum(counts, 1)
    return np.log(special.gammaincc(least, _LEAST_FOLD * means) / (5 * least) + 1e-300)


def _distinct(counts: Ints, means: Floats, lengths: Floats) -> tuple[Ints, Floats]:
    """Give a row for each group of rows that are nearly alike, and the size of its group."""
    mean_step = np.round(np.log(means) * 10 * np.sqrt(1 + counts)).astype(np.int64)
    keys = (counts * 2**20 + mean_step) * 2**8 + np.round(np.log(lengths) * 2).astype(np.int64)
    _, rows, sizes = np.unique(keys, return_index=True, return_counts=True)
    return rows, sizes.astype(np.float64)


class _Likelihood:
    """Of a sample of the counts, where each is a passenger's or, rarely, a driver's."""

    def __init__(self, counts: Ints, null: Null, lengths: Floats) -> None:
        stride = int(max(len(counts) / _MAX_ROWS, counts.sum() / _MAX_COUNTS)) + 1
        rows, self._sizes = _distinct(counts[::stride], null.mean[::stride], lengths[::stride])
        self.rows = rows = rows * stride
        self._counts, self._null = counts[rows], Null(null.mean[rows], null.gain[rows], null.relief[rows])
        self._as_driver = _log_driver_pmf(self._counts, self._null.mean)
        # In a short list of candidates, drivers can be a large share.
        self._shares = np.append(_DRIVER_SHARES, np.minimum(_DRIVER_COUNTS / len(counts), 0.8))[:, None]

    def as_passenger(self, of_rates: Floats) -> Floats:
        return log_pmf(self._counts, self._null.mean, self._null.dispersion(of_rates))

    def total(self, as_passenger: Floats) -> float:
        larger = np.maximum(as_passenger, self._as_driver)
        passenger, driver = np.exp(as_passenger - larger), np.exp(self._as_driver - larger)
        mixed = (1 - self._shares) * passenger + self._shares * driver
        return float(
            special.logsumexp((np.log(mixed) * self._sizes).sum(axis=1)) + (larger * self._sizes).sum()
        )


def rate_dispersion(
    counts: Ints, null: Null, lengths: Floats, powers: Sequence[float] = LENGTH_POWERS
) -> Floats:
    """Give each interval's variance of true over expected rate: a posterior mean plus one deviation."""
    return _dispersion(_Likelihood(counts, null, lengths), lengths, powers)


def _dispersion(likelihood: _Likelihood, lengths: Floats, powers: Sequence[float]) -> Floats:
    shortness = np.clip(np.median(lengths) / lengths, 1 / 30, 10)
    sample = shortness[likelihood.rows]

    def log_posterior(log_dispersion: float, power: float) -> float:
        as_passenger = likelihood.as_passenger(np.exp(log_dispersion) * sample**power)
        return likelihood.total(as_passenger) - ((log_dispersion - _PRIOR_CENTRE) / _PRIOR_SD) ** 2 / 2

    evidence, bounds = [], []
    for power in powers:
        low, high = _RANGE
        for _ in range(4):  # Dense cohorts pin it down, so close in on the peak.
            grid = np.linspace(low, high, 12)
            heights = np.array([log_posterior(point, power) for point in grid])
            likely = np.flatnonzero(heights > heights.max() - 8)
            if len(likely) >= 6:
                break
            low, high = grid[max(likely[0] - 1, 0)], grid[min(likely[-1] + 1, len(grid) - 1)]
        weights, values = special.softmax(heights), np.exp(grid)
        mean = weights @ values
        bounds.append((mean + np.sqrt(weights @ (values - mean) ** 2)) * shortness**power)
        evidence.append(special.logsumexp(heights) + np.log(grid[1] - grid[0]))
    return special.softmax(evidence) @ np.array(bounds)


def error_mixture(counts: Ints, null: Null, lengths: Floats) -> list[tuple[float, Floats]]:
    """Give the kinds of error that the model makes, each as a share of intervals and a dispersion.

    Dense cohorts show a second kind: a few intervals, such as those near centromeres, are modelled far worse
    than the rest. One dispersion would make hits of them.
    """
    likelihood = _Likelihood(counts, null, lengths)
    single = _dispersion(likelihood, lengths, LENGTH_POWERS)
    sample = single[likelihood.rows]
    narrow = [likelihood.as_passenger(factor * sample) for factor in _NARROWINGS]
    wide = [likelihood.as_passenger(sample + extra) for extra in _WIDENINGS]
    heights = np.array(
        [
            likelihood.total(np.logaddexp(np.log1p(-share) + usual, np.log(share) + poor))
            for usual, poor, share in product(narrow, wide, _WIDE_SHARES)
        ]
    ).reshape(len(narrow), len(wide), -1)
    if heights.max() - max(map(likelihood.total, narrow)) < _CLEAR_GAIN:
        return [(1.0, single)]
    # Few intervals show how wide the second kind is, so each width keeps its posterior weight.
    posterior = special.softmax(heights)
    shares, factor = posterior.sum(axis=0) @ _WIDE_SHARES, posterior.sum(axis=(1, 2)) @ _NARROWINGS
    poor = [(share, single + extra) for share, extra in zip(shares, _WIDENINGS, strict=True) if share > 1e-5]
    return [(1 - sum(share for share, _ in poor), factor * single), *poor]


def with_log_normal_tail(share: float, dispersion: Floats) -> list[tuple[float, Floats]]:
    """Split one kind of error in two, with the same variance.

    A model of log rates makes log-normal errors. At a dispersion of 0.3, their far tail is up to 30 times
    the inverse Gaussian's. This pair follows it within a factor of 2.
    """
    if np.median(dispersion) < _ALIKE_BELOW:
        return [(share, dispersion)]
    spread = np.minimum(np.log1p(dispersion), 1)
    return [(0.9 * share, dispersion * (1 - spread / 3)), (0.1 * share, dispersion * (1 + 3 * spread))]
