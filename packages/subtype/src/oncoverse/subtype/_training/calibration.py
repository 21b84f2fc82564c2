"""Learn from the scores of held-out cells: log odds, and how low a known cell can score."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .._references.linear import TINY, Floats

# Prior standard deviations. Few cells then fit a common slope and a trend with the labels' sizes, and many
# cells an offset for each label and a weight for each pair.
SLOPE_SD, TREND_SD, OFFSET_SD, PAIR_SD = 7.0, 1.0, 0.55, 0.2
MAX_STEPS, MEMORY, TOLERANCE = 40, 8, 1e-4
# A cell is unknown if it scores a margin below this share of known cells. The cut is never above a fixed part
# of the label's usual score, which leaves room for cells of other studies.
REJECTED, MARGIN, HIGHEST_CUT = 0.005, 0.05, 0.4


def label_shares(sizes: NDArray) -> Floats:
    """Weigh labels between equally and by their cells: a rare label's mean matters, but is noisy."""
    return (np.sqrt(sizes) / np.sqrt(sizes).sum()).astype(np.float32)


def minimise(loss: Callable[[NDArray], tuple[float, NDArray]], point: NDArray) -> NDArray[np.float64]:
    """L-BFGS for a strictly convex loss. Importing scipy.optimize takes longer than a small training run."""
    value, gradient = loss(point)
    history: list[tuple[NDArray, NDArray]] = []
    for _ in range(MAX_STEPS):
        direction, parts = -gradient, []
        for step, change in reversed(history):
            parts.append(step @ direction / (step @ change))
            direction = direction - parts[-1] * change
        if history:
            direction *= history[-1][0] @ history[-1][1] / (history[-1][1] @ history[-1][1])
        for (step, change), part in zip(history, reversed(parts), strict=True):
            direction += (part - change @ direction / (step @ change)) * step
        if -(direction @ gradient) < TOLERANCE * max(value, 1):
            break
        while (trial := loss(point + direction))[0] > value + 1e-4 * (direction @ gradient):
            direction /= 2
        history = [*history[1 - MEMORY :], (direction, trial[1] - gradient)]
        point, (value, gradient) = point + direction, trial
    return point


def calibrate(
    scores: NDArray[np.floating], codes: NDArray[np.integer], cell_weights: NDArray, sizes: NDArray
) -> tuple[Floats, Floats]:
    """Fit a multinomial logistic regression to cells by labels. Log odds are scores @ mixing + offsets."""
    n_labels, truths = len(sizes), codes * len(codes) + np.arange(len(codes))  # In labels by cells, flat.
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
        errors = mixing @ scores  # Log odds, then odds, in place: fresh arrays would double the time.
        errors += offsets[:, None]
        errors -= errors.max(axis=0)
        own = errors.take(truths)
        totals = np.exp(errors, out=errors).sum(axis=0)
        value = np.sum((values / prior_sd) ** 2) / 2 + cell_weights @ (np.log(totals) - own)
        errors *= cell_weights / totals
        errors.ravel()[truths] -= cell_weights
        by_pair, by_label = errors @ scores.T, errors.sum(axis=1)
        gradient = np.concatenate([[np.trace(by_pair), by_label @ trend], by_label, by_pair.ravel()])
        return value, (gradient + values / prior_sd**2) * unit

    start = np.zeros(len(unit))
    start[0] = 2 / unit[0]
    mixing, offsets = unpack(minimise(loss, start) * unit)
    return np.ascontiguousarray(mixing.T / spread, np.float32), offsets.astype(np.float32)


def least_likeness(
    values: Floats, codes: NDArray[np.integer], called: NDArray[np.integer], sizes: NDArray
) -> NDArray:
    """From a measure of cells by labels, give for each label the least that its cells may have.

    The cells are a sample of labels of these `sizes`.
    """
    cells = np.arange(len(codes))
    usual = np.bincount(codes, values[cells, codes]) / np.bincount(codes)
    usual = np.maximum(usual, 0.1 * np.abs(usual).mean() + TINY)
    relative = values[cells, called] / usual[called]
    order = np.argsort(relative)
    below = np.cumsum((sizes / np.bincount(codes))[codes[order]])
    lowest = relative[order[np.searchsorted(below, REJECTED * sizes.sum())]]
    return usual * min(lowest - MARGIN, HIGHEST_CUT)
