"""Clones from arm-level changes: cut the cells too finely, then merge groups that no gap divides."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from .profiles import evenly_spaced

Matrix = NDArray[np.float64]
Labels = NDArray[np.integer]
MIN_CLONE_CELLS = 15
MAX_CLONES = 40
MAX_FITTED_CELLS = 2000
MAX_WARD_CELLS = 800
# In standard deviations. Halving a normal distribution gives 2.7, and halving a uniform one 3.46.
MIN_SEPARATION = 3.5
# Clones differ by this much on some arm, in the units of `Profiles.arm_changes`.
MIN_CHANGE = 0.15
EVENT_CHANGE = 0.25  # For an arm of average size.
VALLEY_P = 1e-3
# Stretches of the line from one centre, at 0, to another, at 1: each one's middle and half its width.
_STRETCHES = np.array([(0.5, 0.25), *((middle, 0.125) for middle in np.linspace(0.25, 0.75, 7))])


class _Groups:
    """Labelled cells, measured in units of the noise within groups."""

    def __init__(self, changes: Matrix, squares: Matrix, labels: Labels) -> None:
        """`squares` is each arm's sum of squared changes."""
        sizes = np.bincount(labels)
        self.labels, self.sizes = (np.cumsum(sizes > 0) - 1)[labels], sizes[sizes > 0]
        self._membership = np.zeros((len(self.sizes), len(labels)))
        self._membership[self.labels, np.arange(len(labels))] = 1 / self.sizes[self.labels]
        self._changes, self.means = changes, self._membership @ changes
        self._noise = np.sqrt(np.maximum((squares - self.sizes @ self.means**2) / len(labels), 1e-12))
        self._centres = self.means / self._noise

    def assign(self, changes: NDArray[np.floating], min_cells: int = MIN_CLONE_CELLS) -> Labels:
        """Give each cell its likeliest group, among those that are large enough."""
        is_large = self.sizes >= min(min_cells, int(self.sizes.max()))
        fit = changes @ (self._centres / self._noise).T
        fit += np.where(is_large, np.log(self.sizes) - (self._centres**2).sum(axis=1) / 2, -np.inf)
        return fit.argmax(axis=1)

    def _margins(self) -> Matrix:
        """Place each cell on the line from each other group to its own, counting from the middle.

        Each cell is left out of its own group's centre, or any cut of noise would look like a gap.
        """
        gaps = self._centres[:, None] - self._centres
        squared_gaps = (gaps**2).sum(axis=2)[self.labels]
        residuals = self._changes / self._noise - self._centres[self.labels]
        products = residuals @ self._centres.T
        along = np.take_along_axis(products, self.labels[:, None], axis=1) - products
        own = np.vecdot(residuals, residuals)[:, None]
        pull = 1 / np.maximum(self.sizes - 1, 1)[self.labels, None]
        # With residual r and gap g, the line is g - pull r; the cell is at (g + (2 + pull) r) / 2.
        length = np.sqrt(np.maximum(squared_gaps - 2 * pull * along + pull**2 * own, 1e-12))
        return (squared_gaps + 2 * along - pull * (2 + pull) * own) / (2 * length)

    def pair_to_merge(self) -> tuple[int, int] | None:
        """Find the closest two groups that cannot both be clones."""
        margins = self._margins()
        mean = self._membership @ margins
        variance = np.maximum(self._membership @ margins**2 - mean**2, 1e-12)
        separation = (mean + mean.T) / np.sqrt((variance + variance.T) / 2)
        is_weak = np.abs(self.means[:, None] - self.means).max(axis=2) < MIN_CHANGE
        is_weak |= (separation < MIN_SEPARATION) | (
            np.minimum.outer(self.sizes, self.sizes) < MIN_CLONE_CELLS
        )
        for i, j in sorted(combinations(range(len(self.sizes)), 2), key=separation.__getitem__):
            if is_weak[i, j] or not _has_valley(-margins[self.labels == i, j], margins[self.labels == j, i]):
                return i, j
        return None


def _has_valley(left: Matrix, right: Matrix) -> bool:
    """With one mode, no stretch between two centres can hold fewer cells than the emptier centre does."""
    from scipy.special import bdtr

    line = (np.concatenate([left, right]) - left.mean()) / (right.mean() - left.mean())
    middles, reach = _STRETCHES[:, :1], _STRETCHES[:, 1:]
    between, at_left, at_right = ((np.abs(line - at) < reach).sum(axis=1) for at in (middles, 0, 1))
    return bool(bdtr(between, between + np.minimum(at_left, at_right), 0.5).min() < VALLEY_P)


def _first_cut(changes: Matrix, arm_sizes: NDArray[np.integer], n_groups: int) -> Labels:
    """Cut some of the cells by Ward's method, which is quadratic. The others join their likeliest group."""
    from scipy.cluster.hierarchy import fcluster, ward

    seeds = changes[chosen := evenly_spaced(np.arange(len(changes)), MAX_WARD_CELLS)]
    cut = fcluster(ward(seeds * np.sqrt(arm_sizes)), n_groups, "maxclust")
    groups = _Groups(seeds, (seeds**2).sum(axis=0), cut)
    labels = groups.assign(changes, min_cells=1)
    labels[chosen] = groups.labels
    return labels


def find_clones(changes: NDArray[np.floating], arm_sizes: NDArray[np.integer]) -> Labels:
    """Number each cell's clone, from 0 for the largest. An arm of more genes is less noisy."""
    fitted = changes[evenly_spaced(np.arange(len(changes)), MAX_FITTED_CELLS)].astype(np.float64)
    n_groups = min(len(fitted) // MIN_CLONE_CELLS, MAX_CLONES)
    if n_groups < 2:
        return np.zeros(len(changes), np.int64)
    labels, squares = _first_cut(fitted, arm_sizes, n_groups), (fitted**2).sum(axis=0)
    while True:
        groups = _Groups(fitted, squares, labels)
        for _ in range(3):
            if np.array_equal(labels := groups.assign(fitted), groups.labels):
                break
            groups = _Groups(fitted, squares, labels)
        if (pair := groups.pair_to_merge()) is None:
            break
        labels = np.where(groups.labels == pair[0], pair[1], groups.labels)
    _, labels, sizes = np.unique(groups.assign(changes), return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[labels]


def arm_events(changes: Matrix, arm_sizes: NDArray[np.integer]) -> NDArray[np.object_]:
    """Name each clone's changes. The fewer genes an arm has, the more a cell type's own genes can move it."""
    needed = np.maximum(EVENT_CHANGE * np.sqrt(arm_sizes.mean() / arm_sizes), MIN_CHANGE)
    return np.select([changes >= needed, changes <= -needed], ["gain", "loss"], "neutral").astype(object)
