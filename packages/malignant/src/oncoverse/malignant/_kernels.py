"""Row-wise loops of the network. Unlike BLAS, they give a row the same bits whatever rows surround it."""

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.compute import kernel

Floats = NDArray[np.float32]
# How far a fold change is bent from linear towards its log, for a gene with many molecules.
MOST_BEND = 0.4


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
def weigh_departures(
    data: Floats,
    indices: NDArray[np.int32],
    indptr: NDArray[np.int64],
    gene_of_column: NDArray[np.int32],
    table: Floats,
    depths: Floats,
    level_of_count: NDArray[np.int32],
    out_data: Floats,
    out_indices: NDArray[np.int32],
    out_indptr: NDArray[np.int64],
    out_level: NDArray[np.int32],
) -> None:
    """Write what each detected gene adds to a cell's weighted departure, beyond what a zero would.

    A row of `table` is a gene's share and variance; a row of `depths` is a level's depth and summed weight.
    `_models.aneuploidy` has the formulas.
    """
    longest = 1
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row] + 1)
    expected, weight = np.empty(longest, np.float32), np.empty(longest, np.float32)
    one = np.float32(1)
    filled = np.uint64(0)
    for row in range(len(indptr) - 1):
        start = filled
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = gene_of_column[np.uint32(indices[k])]
            out_data[filled], out_indices[filled] = data[k], gene
            filled += np.uint64(gene >= 0)
        out_indptr[row + 1] = filled
        ratio, genes = out_data[start:filled], out_indices[start:filled]
        out_level[row] = level = level_of_count[len(genes)]
        depth, total_weight = depths[level, 0], depths[level, 1]
        for k in range(len(genes)):
            expected[k], weight[k] = table[np.uint32(genes[k]), 0], table[np.uint32(genes[k]), 1]
        size = np.float32(0)
        for k in range(len(genes)):
            ratio[k] /= expected[k]
            expected[k] *= depth
            weight[k] = expected[k] / (one + expected[k] * weight[k])
            size += weight[k] * ratio[k]
        size /= total_weight
        capped = np.float32(0)
        for k in range(len(genes)):
            capped += weight[k] * min(ratio[k], size * (np.float32(4) + np.float32(3) / expected[k]))
        scale = total_weight / capped
        for k in range(len(genes)):
            fold, bend = ratio[k] * scale, np.float32(MOST_BEND) * expected[k] / (expected[k] + one)
            ratio[k] = weight[k] * fold / ((one + bend * (fold - one)) * (one - bend))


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
def find_nearest(axes: Floats, nearest: NDArray[np.int32], squared: Floats) -> None:
    """List each point's nearest others in order. `axes` has a column a point; `squared` starts at inf."""
    n_points, last = axes.shape[1], nearest.shape[1] - 1
    distances = np.empty(n_points, np.float32)
    for point in range(n_points):
        for other in range(n_points):
            distances[other] = 0
        for axis in range(len(axes)):
            values = axes[axis]
            here = values[point]
            for other in range(n_points):
                distances[other] += (values[other] - here) * (values[other] - here)
        distances[point] = np.inf
        found, best = nearest[point], squared[point]
        for other in range(n_points):
            if distances[other] < best[last]:
                slot = last
                while slot > 0 and best[slot - 1] > distances[other]:
                    found[slot], best[slot] = found[slot - 1], best[slot - 1]
                    slot -= 1
                found[slot], best[slot] = other, distances[other]
