"""What a cell's own sample adds to its evidence: a diploid baseline, and the cells that resemble it."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.expression import Block

from .._calls import UNCERTAIN_BAND, probabilities
from ._sample_kernels import add_roots_to_buckets, find_nearest
from .aneuploidy import Arms

Floats = NDArray[np.float32]

MIN_REFERENCE_CELLS = 20
# Part of the reference's departure belongs to its cell types, and only the rest to the sample.
BASELINE_SHARE, BASELINE_SD = 0.7, 0.03
SKETCH_WIDTH, N_AXES, N_NEIGHBOURS = 128, 16, 20
MIN_CELLS = 8
MAX_SEARCHED_CELLS = 3000
# Neighbours move the log-odds by at most MOST_PULL, so a lone cell with clear evidence keeps its call.
OWN_SHARE, MOST_PULL, HALF_PULL = 0.85, 3.0, 2.5
DOUBTED = -0.36  # A probability of 0.41, which is uncertain.


def is_confidently_normal(
    expression: NDArray[np.floating], copy_number: NDArray[np.floating]
) -> NDArray[np.bool_]:
    """A probability under 0.08, and no clear aneuploidy: a tumour that expression misses is no baseline."""
    return (expression + copy_number < -2.5) & (copy_number < 2)


def rebased(arms: Arms, is_reference: NDArray[np.bool_]) -> Arms:
    """Take away what the sample's normal cells share, such as a bias of the protocol."""
    precision = 1 / arms.variance[is_reference].astype(np.float64)
    baseline = (arms.departure[is_reference] * precision).sum(axis=0) / (
        precision.sum(axis=0) + BASELINE_SD**-2
    )
    return Arms(arms.departure - (BASELINE_SHARE * baseline).astype(np.float32), arms.variance)


class Sketcher:
    """Folds a cell's root expression into a few signed sums, the genes that mark cell types counting most."""

    def __init__(self, weights: Floats, total: float) -> None:
        rank = np.argsort(np.argsort(-weights, kind="stable"))
        self._bucket = (rank % SKETCH_WIDTH).astype(np.int32)
        signs = 1 - 2 * np.random.RandomState(0).randint(2, size=len(rank))  # This stream never changes.
        self._weights = (weights * signs[rank] / np.sqrt(total)).astype(np.float32)

    def __call__(self, block: Block) -> Floats:
        sketches = np.zeros((block.n_rows, SKETCH_WIDTH), dtype=np.float32)
        add_roots_to_buckets(*block.arrays, self._bucket, self._weights, sketches)
        return sketches


def _principal_axes(points: NDArray[np.floating], n_axes: int) -> NDArray[np.floating]:
    centred = points - points.mean(axis=0, dtype=np.float64)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, : -n_axes - 1 : -1]
    return centred @ (axes * np.sign(axes.sum(axis=0)))


def search_groups(sketches: NDArray[np.floating]) -> Iterator[tuple[NDArray[np.intp], Floats]]:
    """Give groups of cells with their coordinates. Halving a large sample keeps the search linear."""
    points = _principal_axes(sketches, N_AXES)
    waiting = [np.arange(len(points))]
    while waiting:
        cells = waiting.pop()
        if len(cells) <= MAX_SEARCHED_CELLS:
            yield cells, np.ascontiguousarray(points[cells].T, dtype=np.float32)
        else:
            order = np.argsort(_principal_axes(points[cells], 1)[:, 0], kind="stable")
            # Cells sorted along an axis are the slowest to search.
            waiting += map(np.sort, np.array_split(cells[order], 2))


def with_neighbours(log_odds: NDArray[np.floating], axes: Floats) -> NDArray[np.floating]:
    """Add to each cell a bounded share of its neighbours' mean log-odds."""
    shape = len(log_odds), int(np.clip(len(log_odds) // 8, 3, N_NEIGHBOURS))
    nearest, squared = np.zeros(shape, dtype=np.int32), np.full(shape, np.inf, dtype=np.float32)
    find_nearest(axes, nearest, squared)
    reach = squared[:, -1] + np.float32(1e-12)
    # A neighbour counts only if this cell is within its reach too: an outlier has no neighbours.
    weights = (1 - squared / reach[:, None]) * np.exp(-2 * (squared / reach[nearest] - 1).clip(min=0))
    mean = (weights * log_odds[nearest]).sum(axis=1) / (weights.sum(axis=1) + 0.3)
    refined = OWN_SHARE * log_odds + MOST_PULL * np.tanh(mean / HALF_PULL)
    # A few cancer cells among normal ones are what a margin or a node holds, so they stay in view.
    return np.where(probabilities(log_odds) >= UNCERTAIN_BAND[1], np.maximum(refined, DOUBTED), refined)
