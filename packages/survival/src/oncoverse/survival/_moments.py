"""Means and spreads of genes, past missing values."""

import numpy as np
from numpy.typing import NDArray

from ._outcome import Floats


def moments(values: NDArray[np.floating], *, least_share: float = 0.5) -> tuple[Floats, Floats]:
    """Give each column's mean and standard deviation, or NaN if it is empty or under `least_share` full."""
    mean, spread = values.mean(axis=0, dtype=np.float64), values.std(axis=0).astype(np.float64)
    gaps = np.flatnonzero(np.isnan(mean))
    n_known = np.count_nonzero(~np.isnan(values[:, gaps]), axis=0)
    gaps = gaps[n_known >= max(least_share * len(values), 1)]
    mean[gaps], spread[gaps] = np.nanmean(values[:, gaps], axis=0), np.nanstd(values[:, gaps], axis=0)
    # Rounding gives a constant column a tiny spread.
    return mean, np.where(spread <= 1e-5 * np.abs(mean), 0, spread)
