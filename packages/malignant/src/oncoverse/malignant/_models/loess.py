"""R's `loess` for one predictor, with its defaults: local parabolas at a few knots, joined by cubics."""

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
_CELL = 0.2


def loess(x: Doubles, y: Doubles, span: float) -> Doubles:
    """Give the fitted value at each `x`."""
    order = np.argsort(x, kind="stable")
    xs, ys = x[order], y[order]
    margin = 0.005 * max(xs[-1] - xs[0], 1e-10)
    ends = (xs[0] - margin, xs[-1] + margin)
    knots = np.unique([*ends, *_cuts(xs, 0, len(x) - 1, ends, int(len(x) * span * _CELL))])
    n_neighbours = max(int(len(x) * span + 1e-5), 1)
    value, slope = np.array([_local_parabola(xs - knot, ys, n_neighbours) for knot in knots]).T

    cell = np.searchsorted(knots, x) - 1
    width = np.diff(knots)[cell]
    u = (x - knots[cell]) / width
    from_left = value[cell] * (1 + 2 * u) + slope[cell] * width * u
    from_right = value[cell + 1] * (3 - 2 * u) - slope[cell + 1] * width * (1 - u)
    return from_left * (1 - u) ** 2 + from_right * u**2


def _cuts(xs: Doubles, first: int, last: int, ends: tuple[float, float], most: int) -> list[float]:
    """Halve the sorted points until no cell has more than `most`, at the step in value nearest the middle."""
    if last - first + 1 <= max(most, 1):
        return []
    middle = (first + last) // 2
    steps = first + np.flatnonzero(np.diff(xs[first : last + 1])) - middle
    # R looks at the offsets 0, 1, -1, 2, ... and gives up at the first that leaves the cell.
    turns = 2 * np.abs(steps) - (steps > 0)
    if len(steps) and turns.min() < min(2 * (last - middle) - 1, 2 * (middle - first + 1)):
        middle += int(steps[turns.argmin()])
    if xs[middle] in ends:
        return []
    cut = xs[middle]
    below = _cuts(xs, first, middle, (ends[0], cut), most)
    return [*below, cut, *_cuts(xs, middle + 1, last, (cut, ends[1]), most)]


def _local_parabola(offsets: Doubles, y: Doubles, n_neighbours: int) -> Doubles:
    """Give the value and slope at offset 0, weighting neighbours by the tricube."""
    distance = np.abs(offsets)
    radius = max(np.partition(distance, n_neighbours - 1)[n_neighbours - 1], np.finfo(float).tiny)
    near = distance < radius
    root_weight = (1 - (distance[near] / radius) ** 3) ** 1.5
    terms = np.vander(offsets[near], 3, increasing=True) * root_weight[:, None]
    norms = np.sqrt(np.square(terms).sum(axis=0))
    norms[norms == 0] = 1
    return (np.linalg.lstsq(terms / norms, y[near] * root_weight, rcond=2.2e-14)[0] / norms)[:2]
