"""Spearman's correlation of sparse rows with one vector. A row's zeros are one tie, never visited."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.compute import kernel
from oncoverse.core.expression import Block

_GENE_BITS = 24
_GENE_MASK = (1 << _GENE_BITS) - 1
_TIE_STEPS = 32  # Floats this few steps apart are equal but for the rounding of an undone log.


@kernel
def _pack(bits: NDArray[np.int32], indices: NDArray[np.int32], keys: NDArray[np.int64]) -> None:
    """Positive floats sort as their bits do, so one sort of integers orders the values with their genes."""
    for k in range(len(keys)):
        keys[k] = np.int64(bits[k]) << _GENE_BITS | indices[k]


@kernel
def _correlate(keys: NDArray[np.int64], indptr: NDArray[np.int64], unit: NDArray, out: NDArray) -> None:
    n = float(len(unit))
    for row in range(len(out)):
        own = keys[indptr[row] : indptr[row + 1]]
        zeros = n - len(own)
        product, ties, first, weight = 0.0, zeros**3 - zeros, 0, 0.0
        for k in range(len(own)):
            weight += unit[own[k] & _GENE_MASK]
            if k + 1 == len(own) or (own[k + 1] >> _GENE_BITS) - (own[first] >> _GENE_BITS) > _TIE_STEPS:
                # `unit` sums to zero, so ranks may be counted from that of the zeros.
                product += weight * (zeros + first + k + 1) / 2
                ties += float(k + 1 - first) ** 3 - (k + 1 - first)
                first, weight = k + 1, 0.0
        out[row] = product / np.sqrt((n**3 - n - ties) / 12) if ties < n**3 - n else np.nan


def unit_ranks(values: NDArray[np.floating]) -> NDArray[np.float64]:
    """Give midranks, centred and scaled to length 1."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    centred = (np.cumsum(counts) - counts / 2)[level] - len(values) / 2
    return centred / (np.sqrt(np.sum(centred**2)) or np.nan)


def correlate_rows(block: Block, unit: NDArray[np.float64]) -> NDArray[np.float64]:
    """Correlate each row with the vector that `unit_ranks` gave. A constant row gives NaN."""
    keys, out = np.empty(len(block.data), np.int64), np.empty(block.n_rows)
    _pack(block.data.view(np.int32), block.indices, keys)
    for start, stop in pairwise(block.indptr.tolist()):
        keys[start:stop].sort()  # NumPy's sort uses vector instructions; numba's does not.
    _correlate(keys, block.indptr, unit, out)
    return out
