"""Row-wise loops over sparse blocks."""

import numpy as np
from numpy.typing import NDArray

from ..compute import kernel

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
