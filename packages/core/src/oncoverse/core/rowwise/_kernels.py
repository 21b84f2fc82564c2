"""Row-wise loops over sparse blocks."""

import numpy as np
from numpy.typing import NDArray

from ..compute import kernel

Floats = NDArray[np.float32]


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
