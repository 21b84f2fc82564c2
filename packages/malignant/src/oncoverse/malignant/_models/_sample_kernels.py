"""Loops that find a cell's neighbours in its sample."""

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.compute import kernel

Floats = NDArray[np.float32]


@kernel
def add_roots_to_buckets(
    data: Floats,
    indices: NDArray[np.int32],
    indptr: NDArray[np.int64],
    bucket: NDArray,
    weight: Floats,
    out: Floats,
) -> None:
    """As `add_to_buckets`, with each entry's root times its gene's weight."""
    for row in range(len(indptr) - 1):
        sums = out[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = np.uint32(indices[k])
            sums[np.uint32(bucket[gene])] += weight[gene] * np.sqrt(data[k])


@kernel
def find_nearest(axes: Floats, nearest: NDArray[np.int32], squared: Floats) -> None:
    """List each point's nearest others in order. `squared` starts at inf.

    `axes` has a column a point, and a multiple of four rows.
    """
    n_points, last = axes.shape[1], nearest.shape[1] - 1
    distances = np.empty(n_points, np.float32)
    for point in range(n_points):
        for other in range(n_points):
            distances[other] = 0
        # Four axes at a time: the loop is bound by loading and storing `distances`.
        for axis in range(0, len(axes), 4):
            a, b, c, d = axes[axis], axes[axis + 1], axes[axis + 2], axes[axis + 3]
            w, x, y, z = a[point], b[point], c[point], d[point]
            for other in range(n_points):
                first = (a[other] - w) ** 2 + (b[other] - x) ** 2
                distances[other] += first + (c[other] - y) ** 2 + (d[other] - z) ** 2
        distances[point] = np.inf
        found, best = nearest[point], squared[point]
        limit = best[last]
        for other in range(n_points):
            if distances[other] < limit:
                slot = last
                while slot > 0 and best[slot - 1] > distances[other]:
                    found[slot], best[slot] = found[slot - 1], best[slot - 1]
                    slot -= 1
                found[slot], best[slot] = other, distances[other]
                limit = best[last]
