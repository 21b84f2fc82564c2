"""Matrix products that give a row the same bits whatever rows surround it, and that start no BLAS thread."""

import numpy as np
from numpy.typing import NDArray

from ..expression import Block
from ._kernels import add_to_buckets
from ._strip_kernels import LANES, write_products


def as_block(values: NDArray[np.floating]) -> Block:
    n_rows, width = values.shape
    columns = np.tile(np.arange(width, dtype=np.int32), n_rows)
    return Block(
        0,
        np.ascontiguousarray(values, np.float32).ravel(),
        columns,
        np.arange(n_rows + 1, dtype=np.int64) * width,
    )


def product(rows: Block | NDArray[np.floating], weights: NDArray) -> NDArray[np.float32]:
    """Multiply by weights that are int8, or else are taken as float32."""
    block = rows if isinstance(rows, Block) else as_block(rows)
    weights = np.ascontiguousarray(weights, np.int8 if weights.dtype == np.int8 else np.float32)
    width = weights.shape[1]
    if 2 < width < LANES:  # One strip costs less than three single columns.
        weights = np.pad(weights, [(0, 0), (0, LANES - width)])
    out = np.empty((block.n_rows, weights.shape[1]), dtype=np.float32)
    write_products(*block.arrays, weights, out)
    return np.ascontiguousarray(out[:, :width])


def bucket_sums(block: Block, bucket: NDArray[np.int32], n_buckets: int) -> NDArray[np.float32]:
    out = np.zeros((block.n_rows, n_buckets), dtype=np.float32)
    add_to_buckets(*block.arrays, bucket, out)
    return out


def aligned(array: NDArray) -> NDArray:
    """Copy to the start of a cache line, so that a row spans as few as it can."""
    spare = np.empty(array.nbytes + 64, dtype=np.int8)
    copy = spare[-spare.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy
