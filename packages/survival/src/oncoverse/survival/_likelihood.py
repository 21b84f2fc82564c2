"""Cox's partial likelihood and its derivatives, with strata and Efron's or Breslow's rule for ties."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.compute import kernel

from ._outcome import Floats, Outcome


class Likelihood(NamedTuple):
    """`event - expected` is the martingale residual, and the gradient in each patient's log hazard."""

    log_likelihood: float
    expected: Floats
    risk_set_means: Floats  # A row an event.


@kernel
def _walk(
    log_hazard: Floats,
    features: Floats,
    weight: Floats,
    order: NDArray[np.int64],
    time: Floats,
    event: NDArray[np.bool_],
    strata: NDArray[np.int64],
    is_efron: bool,
    expected: Floats,
    means: Floats,
) -> float:
    n, width = features.shape
    step, own_step, fall = np.zeros(n), np.zeros(n), np.ones(n)
    at_risk, dying = np.zeros(width), np.zeros(width)
    total, n_left, stop = 0.0, len(means), n
    while stop > 0:
        start = stop
        while start > 0 and strata[order[start - 1]] == strata[order[stop - 1]]:
            start -= 1
        risk_sum, place, peak = 0.0, stop, log_hazard[order[stop - 1]]
        for j in range(width):
            at_risk[j] = 0.0
        while place > start:
            first, highest, n_tied, tied_sum = place, peak, 0, 0.0
            while first > start and time[order[first - 1]] == time[order[place - 1]]:
                first -= 1
                highest = max(highest, log_hazard[order[first]])
            if (
                highest > peak + 100
            ):  # Risks are held relative to one in the risk set, so that none overflows.
                fall[place - 1], peak = np.exp(peak - highest), highest
                risk_sum *= fall[place - 1]
            for j in range(width):
                at_risk[j] *= fall[place - 1]
                dying[j] = 0.0
            while place > first:
                place -= 1
                row = order[place]
                risk = expected[row] = np.exp(log_hazard[row] - peak)
                risk_sum += risk
                for j in range(width):
                    at_risk[j] += risk * features[row, j]
                if event[row]:
                    n_tied += 1
                    tied_sum += risk
                    total += log_hazard[row] - peak
                    for j in range(width):
                        dying[j] += risk * features[row, j]
            counted = weight[order[place]] if len(weight) else 1.0
            for tied in range(n_tied):
                gone = tied / n_tied if is_efron else 0.0
                size = risk_sum - gone * tied_sum
                total -= np.log(size)
                step[place] += counted / size
                own_step[place] += counted * gone / size
                n_left -= 1
                for j in range(width):
                    means[n_left, j] = (at_risk[j] - gone * dying[j]) / size
        hazard, spared = 0.0, 0.0
        for place in range(start, stop):
            row = order[place]
            if event[row] and (place == start or time[order[place - 1]] != time[row]):
                hazard += step[place]
                spared = own_step[place]
            expected[row] *= hazard - spared if event[row] else hazard
            hazard *= fall[place]
        stop = start
    return total


def likelihood(
    log_hazard: Floats,
    outcome: Outcome,
    features: Floats | None = None,
    *,
    is_efron: bool = True,
    weight: Floats | None = None,
) -> Likelihood:
    """The risk sets' means of `features` come in the order of the events in `outcome.order`.

    `weight` is a function of each patient's time. It scales what an event then adds to `expected`.
    """
    columns = (
        np.empty((len(outcome), 0)) if features is None else np.require(features, np.float64, ["C", "W"])
    )
    expected, means = np.empty(len(outcome)), np.empty((outcome.n_events, columns.shape[1]))
    total = _walk(
        np.array(log_hazard, np.float64),
        columns,
        np.empty(0) if weight is None else np.array(weight, np.float64),
        *(outcome.order, outcome.time, outcome.event, outcome.strata),
        is_efron,
        expected,
        means,
    )
    return Likelihood(total, expected, means)


def derivatives(
    features: Floats, coefficients: Floats, outcome: Outcome, *, is_efron: bool = True
) -> tuple[float, Floats, Floats]:
    """Give the log likelihood, its gradient and the information matrix. Centre the features first."""
    total, expected, means = likelihood(features @ coefficients, outcome, features, is_efron=is_efron)
    information = (features.T * expected) @ features - means.T @ means
    return total, (outcome.event - expected) @ features, information
