"""Cox regression on a few features, and the baseline hazard."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ._likelihood import derivatives
from ._outcome import Floats, Outcome

MAX_STEPS = 60
ROUNDING = 1e-9  # The share of the likelihood by which a good step may seem to lower it, in a large cohort.


@dataclass(frozen=True)
class CoxFit:
    coefficients: Floats
    covariance: Floats
    log_likelihood: float
    null_log_likelihood: float


def _inverse(information: Floats) -> Floats:
    """As `np.linalg.pinv` gives it, in a fifth of the time."""
    sizes, axes = np.linalg.eigh(information)
    return axes / np.where(sizes > 1e-15 * sizes.max(initial=0), sizes, np.inf) @ axes.T


def fit_cox(features: Floats, outcome: Outcome, *, penalty: ArrayLike = 0.0, is_efron: bool = True) -> CoxFit:
    """Maximise the likelihood less `penalty * coefficients**2 / 2`, by Newton's method with halved steps."""
    centred = np.asarray(features, np.float64) - np.mean(features, axis=0, dtype=np.float64)
    ridge = np.broadcast_to(np.asarray(penalty, np.float64), centred.shape[1])
    beta = step = np.zeros(centred.shape[1])
    best, null = -np.inf, None
    for _ in range(MAX_STEPS):
        trial = beta + step
        total, gradient, information = derivatives(centred, trial, outcome, is_efron=is_efron)
        null = total if null is None else null
        if not (penalised := total - float(ridge @ trial**2) / 2) >= best - ROUNDING * (1 + abs(best)):
            step = step / 2
            continue
        beta, best, reached = trial, penalised, total
        covariance = _inverse(information + np.diag(ridge))
        gradient -= ridge * beta
        step = covariance @ gradient
        if gradient @ step < 1e-16:
            break
    assert null is not None
    return CoxFit(beta, covariance, reached, null)


@dataclass(frozen=True)
class Baseline:
    """Breslow's cumulative hazard for a log hazard of zero. It is unknown after the last of `time`."""

    time: Floats
    hazard: Floats

    @classmethod
    def fit(cls, log_hazard: Floats, outcome: Outcome) -> Baseline:
        """All the patients form one stratum."""
        times, place = np.unique(outcome.time, return_inverse=True)
        at_risk = np.cumsum(np.bincount(place, np.exp(log_hazard))[::-1])[::-1]
        return cls(times, np.cumsum(np.bincount(place, outcome.event) / at_risk))

    def survival(self, log_hazard: ArrayLike, times: ArrayLike) -> Floats:
        """Give patients by times. Times past the follow-up get NaN."""
        at = np.atleast_1d(np.asarray(times, np.float64))
        hazard = np.append(0.0, self.hazard)[np.searchsorted(self.time, at, side="right")]
        hazard[at > self.time[-1]] = np.nan
        return np.exp(-np.outer(np.exp(np.asarray(log_hazard, np.float64)), hazard))
