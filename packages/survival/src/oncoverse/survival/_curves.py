"""The Kaplan-Meier curve and the log-rank test."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from oncoverse.core.slots import members

from ._outcome import Floats, Outcome

type Interval = Literal["log-log", "log"]

Z = float(ndtri(0.975))  # In full, since a rounded one shows in the seventh digit of a comparison with R.


@dataclass(frozen=True)
class Curve:
    """A row for time zero and for each distinct time. `variance` is Greenwood's, of the log of `survival`."""

    time: Floats
    n_at_risk: NDArray[np.int64]
    n_events: NDArray[np.int64]
    n_censored: NDArray[np.int64]
    survival: Floats
    variance: Floats

    @classmethod
    def of(cls, outcome: Outcome) -> Curve:
        """All the patients form one stratum."""
        time, place = np.unique(outcome.time, return_inverse=True)
        leaving = np.bincount(place + 1)
        events = np.bincount(place[outcome.event] + 1, minlength=len(leaving))
        at_risk = np.cumsum(leaving[::-1])[::-1]
        left = np.where(at_risk > events, at_risk - events, np.nan)
        survival, variance = np.cumprod(1 - events / at_risk), np.cumsum(events / at_risk / left)
        return cls(np.append(0.0, time), at_risk, events, leaving - events, survival, variance)

    def limits(self, interval: Interval = "log-log") -> tuple[Floats, Floats]:
        """Pointwise 95% limits. They are NaN once the curve is at zero."""
        reach = Z * np.sqrt(self.variance)
        if interval == "log":
            return self.survival * np.exp(-reach), np.minimum(self.survival * np.exp(reach), 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            power = np.exp(reach / np.log(self.survival))
            return self.survival ** (1 / power), self.survival**power * (1 + 0 * reach)

    def at(self, times: ArrayLike, values: Floats) -> Floats:
        """Read one of the curve's columns. Past the follow-up it is not known, unless no one was left."""
        found = values[np.searchsorted(self.time, np.asarray(times), side="right") - 1]
        return np.where((np.asarray(times) > self.time[-1]) & (self.survival[-1] > 0), np.nan, found)

    def at_risk(self, times: Floats) -> NDArray[np.int64]:
        return np.append(self.n_at_risk, 0)[np.searchsorted(self.time, times)]

    def median(self, values: Floats) -> float:
        """When the curve or a limit falls to a half: the middle of the stretch, if it rests there."""
        reached, passed = self.time[values < 0.5 + 1e-8], self.time[values < 0.5 - 1e-8]
        return float(np.mean([*reached[:1], *passed[:1]])) if len(reached) else np.nan


def log_rank(group: NDArray[np.integer], n_groups: int, outcome: Outcome) -> tuple[float, int, Floats]:
    """Give the chi-squared, its degrees of freedom, and the number of events expected in each group."""
    order = outcome.order
    strata, time, event = outcome.strata[order], outcome.time[order], outcome.event[order]
    is_first = np.append(True, (strata[1:] != strata[:-1]) | (time[1:] != time[:-1]))
    starts = np.flatnonzero(is_first & event)
    deaths = np.add.reduceat(event, starts, dtype=np.float64)
    ends = np.searchsorted(strata, strata[starts], side="right")
    places = members(group[order], n_groups)
    at_risk = np.column_stack([own.searchsorted(ends) - own.searchsorted(starts) for own in places])
    size = at_risk.sum(axis=1)
    share, spread = at_risk / size[:, None], deaths * (size - deaths) / np.maximum(size - 1, 1)
    expected = deaths @ share
    excess = np.bincount(group, outcome.event, n_groups) - expected
    variances, axes = np.linalg.eigh(np.diag(spread @ share) - (share.T * spread) @ share)
    varies = variances > 1e-12 * max(spread.sum(), 1)
    return float(np.sum((excess @ axes[:, varies]) ** 2 / variances[varies])), int(varies.sum()), expected
