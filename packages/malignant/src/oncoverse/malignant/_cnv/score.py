"""One number a cell for its copy-number changes, and the valley that splits a sample's numbers in two."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .kernels import average_nearest
from .profiles import Floats, evenly_spaced

N_NEIGHBOURS = 10
MAX_CANDIDATES = 2000
_CHUNK = 256
MIN_THRESHOLD = 1.25
# Normal cells of a type that the reference lacks have a median score of about 1.25.
MIN_MODE_MEDIAN = 1.5
MIN_CALLED = 10
# Few normal cells score more. A valley further up can lie between two tumours, and not below both.
MAX_DIPLOID = 1.6


def cell_scores(arm_z: Floats, is_reference: NDArray[np.bool_]) -> Floats:
    """Average each cell half and half with its neighbours, as scCancer does, and take the size of that.

    Changes that a clone shares survive the averaging; noise does not. The median reference cell scores 1.
    """
    z = arm_z - arm_z[is_reference].mean(axis=0)
    lengths = np.maximum(np.linalg.norm(z, axis=1), 1e-12)
    chosen = evenly_spaced(np.argsort(lengths, kind="stable"), MAX_CANDIDATES)
    candidates = z[chosen]
    directions = (candidates / lengths[chosen, None]).T
    neighbours = np.zeros_like(z)
    for start in range(0, len(z), _CHUNK):
        similarity = z[start : start + _CHUNK] @ directions
        own = np.flatnonzero((chosen >= start) & (chosen < start + _CHUNK))
        similarity[chosen[own] - start, own] = -np.inf
        average_nearest(similarity, candidates, N_NEIGHBOURS, neighbours[start : start + _CHUNK])
    sizes = np.linalg.norm(z + neighbours, axis=1)
    return sizes / max(np.median(sizes[is_reference]), 1e-12)


def density(values: NDArray[np.floating]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Estimate a density as R does: Gaussian, Silverman's bandwidth, 512 points. The scale is arbitrary."""
    spread = min(values.std(ddof=1), np.subtract(*np.quantile(values, [0.75, 0.25])) / 1.34)
    bandwidth = 0.9 * (float(spread) or 1.0) * len(values) ** -0.2
    grid = np.linspace(values.min() - 3 * bandwidth, values.max() + 3 * bandwidth, 512, dtype=np.float64)
    step = grid[1] - grid[0]
    below, share = np.divmod((values - grid[0]) / step, 1)
    mass = np.bincount(np.r_[below, below + 1].astype(int), np.r_[1 - share, share], 513)[:512]
    return grid, np.convolve(mass, np.exp(-0.5 * (np.arange(-511, 512) * step / bandwidth) ** 2), "valid")


def bimodal_threshold(scores: Floats) -> float:
    """Find the valley between normal and aneuploid cells, or NaN if there is none.

    scCancer takes the valley between the two highest peaks if the second rises by 1% of the first. A few
    outliers pass that, and so do two kinds of normal cell; two clones put the valley above one of them.
    This takes the lowest valley that passes, is a real dip, and lies just below a mode of changed cells.
    """
    grid, height = density(scores)
    peak_below, peak_above = np.maximum.accumulate(height), np.maximum.accumulate(height[::-1])[::-1]
    lower_peak = np.minimum(peak_below, peak_above)
    is_dip = (lower_peak - height > 0.01 * height.max()) & (height < 2 / 3 * lower_peak)
    is_minimum = (height <= np.roll(height, 1)) & (height < np.roll(height, -1))
    valleys = grid[is_dip & is_minimum]
    for valley, following in pairwise([*valleys, np.inf]):
        mode = scores[(scores >= valley) & (scores < following)]
        if np.sum(scores >= valley) >= MIN_CALLED and len(mode) and np.median(mode) >= MIN_MODE_MEDIAN:
            return max(float(valley), MIN_THRESHOLD)
    return np.nan
