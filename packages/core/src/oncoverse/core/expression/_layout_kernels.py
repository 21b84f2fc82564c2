"""Loops that turn dense and column-major storage into sparse rows."""

import numpy as np
from numpy.typing import NDArray

from ..compute import kernel


@kernel
def compress(dense: NDArray[np.float32], data: NDArray, indices: NDArray, indptr: NDArray) -> None:
    filled = 0
    for row in range(dense.shape[0]):
        for column in range(dense.shape[1]):
            # Writing always and advancing sometimes avoids a branch that cannot be predicted.
            data[filled] = dense[row, column]
            indices[filled] = column
            filled += dense[row, column] != 0
        indptr[row + 1] = filled


@kernel
def find_rows_in_columns(
    indices: NDArray, indptr: NDArray, start: int, bounds: NDArray, row_sizes: NDArray
) -> None:
    """Find where each sorted column holds the rows from `start` on, and count each row's entries."""
    for column in range(len(bounds)):
        low, end = np.int64(indptr[column]), np.int64(indptr[column + 1])
        high = end
        while low < high:
            middle = (low + high) // 2
            if indices[middle] < start:
                low = middle + 1
            else:
                high = middle
        while high < end and indices[high] < start + len(row_sizes):
            row_sizes[indices[high] - start] += 1
            high += 1
        bounds[column, 0], bounds[column, 1] = low, high


@kernel
def copy_rows_from_columns(
    data: NDArray,
    indices: NDArray,
    start: int,
    bounds: NDArray,
    cursor: NDArray,
    out_data: NDArray,
    out_indices: NDArray,
) -> None:
    """Copy the entries within `bounds` to their rows. `cursor` starts where each row does."""
    for column in range(len(bounds)):
        for k in range(np.uint64(bounds[column, 0]), np.uint64(bounds[column, 1])):
            row = np.uint64(indices[k] - start)
            at = np.uint64(cursor[row])
            out_data[at], out_indices[at] = data[k], column
            cursor[row] += 1
