"""Learn from the scores of held-out cells: log odds, and how low a known cell can score."""

import numpy as np
from numpy.typing import NDArray

from .._references.linear import TINY, Floats, softmax

# Prior standard deviations. Few cells then fit a common slope and a trend with the labels' sizes, and many
# cells an offset for each label and a weight for each pair.
SLOPE_SD, TREND_SD, OFFSET_SD, PAIR_SD = 7.0, 1.0, 0.55, 0.2
MAX_STEPS = 40
# A cell is unknown if it scores a margin below this share of known cells. The cut is never above a fixed part
# of the label's usual score, which leaves room for cells of other studies.
REJECTED, MARGIN, HIGHEST_CUT = 0.005, 0.05, 0.4


def calibrate(
    scores: NDArray[np.floating], codes: NDArray[np.integer], cell_weights: NDArray, sizes: NDArray
) -> tuple[Floats, Floats]:
    """Fit a multinomial logistic regression to cells by labels. Log odds are scores @ mixing + offsets."""
    from scipy.optimize import minimize

    n_labels, cells = len(sizes), np.arange(len(codes))
    spread = max(float(scores.std()), 1e-9)
    scores = np.ascontiguousarray(scores.T / spread, np.float64)  # Sums over labels then vectorise.
    cell_weights = cell_weights / cell_weights.mean()
    trend = np.log(sizes) - np.log(sizes).mean()
    # Each parameter is counted in a unit that makes the loss about equally steep in all of them.
    counts = [2, n_labels, n_labels**2]
    prior_sd = np.repeat([SLOPE_SD, TREND_SD, OFFSET_SD, PAIR_SD], [1, 1, *counts[1:]])
    unit = (prior_sd**-2 + 0.1 * len(codes) / np.repeat([1, n_labels, n_labels], counts)) ** -0.5

    def unpack(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        pairs = values[2 + n_labels :].reshape(n_labels, n_labels)
        return values[0] * np.eye(n_labels) + pairs, values[1] * trend + values[2 : 2 + n_labels]

    def loss(steps: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        values = steps * unit
        mixing, offsets = unpack(values)
        errors = softmax((mixing @ scores + offsets[:, None]).T).T
        value = np.sum((values / prior_sd) ** 2) / 2 - cell_weights @ np.log(errors[codes, cells] + 1e-300)
        errors[codes, cells] -= 1
        errors *= cell_weights
        by_pair, by_label = errors @ scores.T, errors.sum(axis=1)
        gradient = np.concatenate([[np.trace(by_pair), by_label @ trend], by_label, by_pair.ravel()])
        return value, (gradient + values / prior_sd**2) * unit

    start = np.zeros(len(unit))
    start[0] = 2 / unit[0]
    fit = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": MAX_STEPS, "ftol": 1e-4})
    mixing, offsets = unpack(fit.x * unit)
    return np.ascontiguousarray(mixing.T / spread, np.float32), offsets.astype(np.float32)


def least_likeness(values: Floats, codes: NDArray[np.integer], called: NDArray[np.integer]) -> NDArray:
    """From a measure of cells by labels, give the least that a cell may have of the label that it is given."""
    cells = np.arange(len(codes))
    usual = np.bincount(codes, values[cells, codes]) / np.bincount(codes)
    usual = np.maximum(usual, 0.1 * np.abs(usual).mean() + TINY)
    lowest = np.quantile(values[cells, called] / usual[called], REJECTED, method="lower")
    return usual * min(lowest - MARGIN, HIGHEST_CUT)
