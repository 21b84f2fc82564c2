"""Very many Cox regressions of one feature each, with strata and Efron's rule for ties."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.compute import kernel

from .._moments import moments
from .._outcome import Floats, Outcome

type Integers = NDArray[np.int64]

STATUSES = ("ok", "constant", "separated", "outside frequency")
_OK, _CONSTANT, _SEPARATED, OUTSIDE = range(4)
FIELDS = ("status", "n_patients", "frequency", "coefficient", "standard_error")
_LOW_HALF = 2**32 - 1


@kernel
def _binary_slopes(beta: float, ones: Floats, zeros: Floats, n_events: int) -> tuple[float, float]:
    ratio, expected, information = np.exp(beta), 0.0, 0.0
    for k in range(n_events):
        share = ones[k] * ratio / (ones[k] * ratio + zeros[k])
        expected += share
        information += share * (1 - share)
    return expected, information


@kernel
def _continuous_slopes(beta: float, x: Floats, times: Integers) -> tuple[float, float]:
    score = information = s0 = s1 = s2 = 0.0
    peak, place = -np.inf, 0
    for t in range(len(times)):
        if t == 0 or times[t, 0] != times[t - 1, 0]:
            s0 = s1 = s2 = 0.0
            peak, place = -np.inf, times[t, 0]
        n_tied, d0, d1, d2 = 0, 0.0, 0.0, 0.0
        for i in range(place, times[t, 2]):
            if np.isnan(x[i]):
                continue
            if beta * x[i] > peak:  # Risks are kept relative to the highest, so outliers cannot overflow.
                fall, peak = np.exp(peak - beta * x[i]), beta * x[i]
                s0, s1, s2, d0, d1, d2 = s0 * fall, s1 * fall, s2 * fall, d0 * fall, d1 * fall, d2 * fall
            risk = np.exp(beta * x[i] - peak)
            s0, s1, s2 = s0 + risk, s1 + risk * x[i], s2 + risk * x[i] * x[i]
            if i >= times[t, 1]:
                n_tied, d0, d1, d2 = n_tied + 1, d0 + risk, d1 + risk * x[i], d2 + risk * x[i] * x[i]
                score += x[i]
        place = times[t, 2]
        for tied in range(n_tied):
            gone = tied / n_tied
            mean = (s1 - gone * d1) / (s0 - gone * d0)
            score -= mean
            information += (s2 - gone * d2) / (s0 - gone * d0) - mean * mean
    return score, information


@kernel
def _step(
    beta: float, score: float, information: float, low: float, high: float
) -> tuple[float, float, float]:
    """Take Newton's step, or bisect if that would leave the interval known to hold the maximum."""
    low, high = (beta, high) if score > 0 else (low, beta)
    reach = 2 + abs(beta)
    after = beta + max(-reach, min(reach, score / max(information, 1e-300)))
    return after if low < after < high else (low + high) / 2, low, high


@kernel
def _fit_pairs(
    values: NDArray[np.float32], pairs: Integers, times: Integers, least: float, most: float, out: Floats
) -> None:
    n = values.shape[1]
    counts, ones, zeros = np.zeros(n + 1, np.int64), np.zeros(n), np.zeros(n)
    for p in range(len(pairs)):
        a, b, total = values[pairs[p, 0]], values[pairs[p, 1]], 0
        # One running sum counts the ones in its low half and the zeros in its high half. NaN is neither.
        for i in range(n):
            counts[i + 1] = np.int64(a[i] > b[i]) + (np.int64(a[i] <= b[i]) << 32)
        for i in range(1, n + 1):
            total += counts[i]
            counts[i] = total
        out[1, p] = (total & _LOW_HALF) + (total >> 32)
        out[2, p] = (total & _LOW_HALF) / out[1, p]
        if out[2, p] < least or out[2, p] > most:
            out[0, p] = OUTSIDE
            continue
        n_events = observed = 0
        for t in range(len(times)):
            at_risk = counts[times[t, 2]] - counts[times[t, 0]]
            dying = counts[times[t, 2]] - counts[times[t, 1]]
            n1, n0, d1, d0 = at_risk & _LOW_HALF, at_risk >> 32, dying & _LOW_HALF, dying >> 32
            if n1 == 0 or n0 == 0 or dying == 0:
                continue
            observed += d1
            ones[n_events], zeros[n_events] = n1, n0
            n_events += 1
            for tied in range(1, d1 + d0):
                gone = tied / (d1 + d0)
                ones[n_events], zeros[n_events] = n1 - gone * d1, n0 - gone * d0
                n_events += 1
        if observed == 0 or observed == n_events:
            out[0, p] = _SEPARATED if n_events else _CONSTANT
            continue
        beta, low, high = 0.0, -np.inf, np.inf
        for _ in range(200):
            expected, information = _binary_slopes(beta, ones, zeros, n_events)
            if (observed - expected) ** 2 < 1e-16 * information:
                break
            beta, low, high = _step(beta, observed - expected, information, low, high)
        out[0, p], out[3, p], out[4, p] = _OK, beta, 1 / np.sqrt(information)


@kernel
def _fit_columns(values: Floats, times: Integers, out: Floats) -> None:
    for p in range(len(values)):
        x = values[p]
        # A finite maximum needs an event below the top of its risk set, and one above the bottom.
        is_below = is_above = False
        top, bottom, place = -np.inf, np.inf, 0
        for t in range(len(times)):
            if t == 0 or times[t, 0] != times[t - 1, 0]:
                top, bottom, place = -np.inf, np.inf, times[t, 0]
            for i in range(place, times[t, 2]):
                top, bottom = x[i] if x[i] > top else top, x[i] if x[i] < bottom else bottom
            place = times[t, 2]
            for i in range(times[t, 1], place):
                is_below, is_above = is_below or x[i] < top, is_above or x[i] > bottom
        if not (is_below and is_above):
            out[0, p] = _SEPARATED if is_below or is_above else _CONSTANT
            continue
        beta, low, high = 0.0, -np.inf, np.inf
        for _ in range(200):
            score, information = _continuous_slopes(beta, x, times)
            if score**2 < 1e-18 * information:
                break
            beta, low, high = _step(beta, score, information, low, high)
        out[0, p], out[3, p], out[4, p] = _OK, beta, 1 / np.sqrt(information)


@dataclass(frozen=True)
class RiskSets:
    """Patients from the last to the first, so that every risk set is a run that starts with its stratum.

    `times` has a row for each time of an event: where its stratum starts, and where its events start and
    stop. The fits give `FIELDS` by features. A patient without a value is left out of that feature's fit.
    """

    order: Integers
    times: Integers

    @classmethod
    def of(cls, outcome: Outcome) -> RiskSets:
        order = outcome.order[::-1]
        time, event, strata = outcome.time[order], outcome.event[order], outcome.strata[order]
        is_new = np.append(True, (np.diff(time) != 0) | (np.diff(strata) != 0) | np.diff(event))
        starts = np.flatnonzero(is_new)
        runs = np.column_stack([np.searchsorted(-strata, -strata[starts]), starts, [*starts[1:], len(order)]])
        return cls(order, np.ascontiguousarray(runs[event[starts]], np.int64))

    def arrange(self, values: NDArray[np.floating]) -> NDArray:
        return np.ascontiguousarray(values[self.order].T)

    def fit_columns(self, values: NDArray[np.floating]) -> Floats:
        centre, spread = moments(values, least_share=0)
        spread[spread == 0] = 1
        out = np.full((len(FIELDS), values.shape[1]), np.nan)
        _fit_columns(self.arrange((values - centre) / spread), self.times, out)
        out[1] = np.sum(~np.isnan(values), axis=0)
        out[3:] /= spread
        return out

    def fit_pairs(self, arranged: NDArray[np.float32], pairs: Integers, least: float, most: float) -> Floats:
        out = np.full((len(FIELDS), len(pairs)), np.nan)
        _fit_pairs(arranged, np.array(pairs, np.int64, order="C"), self.times, float(least), float(most), out)
        return out
