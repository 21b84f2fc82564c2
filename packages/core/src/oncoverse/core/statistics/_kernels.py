"""Rank sums from sparse rows. A stored value becomes one integer that sorts by gene, value, then group."""

import numpy as np
from numpy.typing import NDArray

from ..compute import kernel

MAX_GROUPS, MAX_GENES = 1 << 16, 1 << 17
# Genes are dealt round the buckets, since neighbours such as the ribosomal genes are dense together.
N_BUCKETS = 1 << 10
_GROUP_MASK, _VALUE_MASK = np.uint64(MAX_GROUPS - 1), np.uint64(0x7FFFFFFF)
_VALUE_SHIFT, _GENE_SHIFT = np.uint64(16), np.uint64(47)
_BUCKET_MASK = np.uint32(N_BUCKETS - 1)


@kernel
def pack(
    data: NDArray[np.float32],
    indices: NDArray[np.int32],
    indptr: NDArray[np.int64],
    codes: NDArray[np.int64],
    total: float,
    keys: NDArray[np.uint64],
    bounds: NDArray[np.int64],
) -> None:
    """Fill `keys` bucket by bucket, scaling rows to `total` unless it is 0. `bounds` starts as zeros."""
    for row in range(len(codes)):
        if codes[row] >= 0:
            for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                bounds[np.uint32(indices[k]) & _BUCKET_MASK] += 1
    for bucket in range(N_BUCKETS):
        bounds[bucket + 1] += bounds[bucket]
    for row in range(len(codes)):
        if codes[row] < 0:
            continue
        stored = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
        summed = 0.0
        for k in stored:
            summed += data[k]
        # In double precision, so that 1 count of 2,000 ties with 3 of 6,000.
        factor = total / summed if total else 1.0
        group = np.uint64(codes[row])
        for k in stored:
            gene = np.uint32(indices[k])
            bits = np.uint64(np.float32(data[k] * factor).view(np.uint32))
            place = bounds[gene & _BUCKET_MASK] - 1
            bounds[gene & _BUCKET_MASK] = place
            keys[np.uint64(place)] = np.uint64(gene) << _GENE_SHIFT | bits << _VALUE_SHIFT | group


@kernel
def _value(key: np.uint64) -> np.float32:
    return np.uint32(key >> _VALUE_SHIFT & _VALUE_MASK).view(np.float32)


@kernel
def unpack_values(keys: NDArray[np.uint64], values: NDArray[np.float32]) -> None:
    for k in range(len(keys)):
        values[k] = _value(keys[k])


@kernel
def add_ranks(
    keys: NDArray[np.uint64], logs: NDArray[np.float32], reference: int, sums: NDArray[np.float64]
) -> None:
    """Walk sorted keys, adding to `sums[gene, group]`: count, value, log, rank and ties.

    A value's rank counts the reference's stored values below it, and half of those equal to it. With
    `reference` -1, every cell is the reference. A group's ties are what it adds to the reference's own.
    """
    one, n = np.uint64(1), np.uint64(len(keys))
    start, previous_gene, below = np.uint64(0), np.uint64(MAX_GENES), 0.0
    while start < n:
        gene = keys[start] >> _GENE_SHIFT
        if gene != previous_gene:
            previous_gene, below = gene, 0.0
        stop, equal = start, 0.0
        while stop < n and keys[stop] >> _VALUE_SHIFT == keys[start] >> _VALUE_SHIFT:
            equal += reference < 0 or np.int64(keys[stop] & _GROUP_MASK) == reference
            stop += one
        value, log = _value(keys[start]), logs[start]
        if reference < 0:
            sums[gene, 0, 4] += equal**3 - equal
        while start < stop:
            key, count = keys[start], 0.0
            while start < stop and keys[start] == key:
                start, count = start + one, count + 1
            group = key & _GROUP_MASK
            sums[gene, group, 0] += count
            sums[gene, group, 1] += count * value
            sums[gene, group, 2] += count * log
            sums[gene, group, 3] += count * (below + equal / 2)
            if reference >= 0:
                shared = 0.0 if np.int64(group) == reference else equal
                sums[gene, group, 4] += (shared + count) ** 3 - shared**3 - count
        below += equal
