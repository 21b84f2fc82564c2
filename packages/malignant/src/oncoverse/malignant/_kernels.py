"""Row-wise loops of the network. Unlike BLAS, they give a row the same bits whatever rows surround it."""

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.compute import kernel

Floats = NDArray[np.float32]


@kernel
def add_products(
    data: Floats, indices: NDArray[np.int32], indptr: NDArray[np.int64], weights: NDArray, out: Floats
) -> None:
    """Add sparse rows times `weights` to `out`."""
    width = weights.shape[1]
    for row in range(len(indptr) - 1):
        values, at = data[indptr[row] : indptr[row + 1]], indices[indptr[row] : indptr[row + 1]]
        sums = out[row]
        # Four entries at a time: the loop is bound by loading and storing `sums`.
        for k in range(0, len(values) - 3, 4):
            a, b, c, d = values[k], values[k + 1], values[k + 2], values[k + 3]
            i, j, m, n = np.uint32(at[k]), np.uint32(at[k + 1]), np.uint32(at[k + 2]), np.uint32(at[k + 3])
            for unit in range(width):
                first = a * np.float32(weights[i, unit]) + b * np.float32(weights[j, unit])
                sums[unit] += first + c * np.float32(weights[m, unit]) + d * np.float32(weights[n, unit])
        for k in range(len(values) - len(values) % 4, len(values)):
            a, i = values[k], np.uint32(at[k])
            for unit in range(width):
                sums[unit] += a * np.float32(weights[i, unit])


@kernel
def add_by_group(
    data: Floats, indices: NDArray[np.int32], indptr: NDArray[np.int64], group: NDArray, out: NDArray
) -> None:
    """Add each sparse row to the row of `out` that its group names."""
    for row in range(len(indptr) - 1):
        sums = out[group[row]]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            sums[np.uint32(indices[k])] += data[k]


@kernel
def add_to_buckets(
    data: Floats, indices: NDArray[np.int32], indptr: NDArray[np.int64], bucket: NDArray, out: Floats
) -> None:
    """Add each entry to the column of `out` that its gene's bucket names."""
    for row in range(len(indptr) - 1):
        sums = out[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            sums[np.uint32(bucket[np.uint32(indices[k])])] += data[k]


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
        # Four axes at a time, as in `add_products`.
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
