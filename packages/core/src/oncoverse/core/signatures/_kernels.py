"""Row-wise loops of the signature scores. Positions are unsigned to spare numba's check for negatives."""

import numpy as np
from numpy.typing import NDArray

from ..compute import kernel

# Values this close are one value: undoing a log and adding repeated genes both round in float32.
_TIE_BITS = 32


@kernel
def _sort_descending(keys: NDArray[np.uint64], spare: NDArray[np.uint64], counts: NDArray[np.uint32]) -> None:
    """Radix sort by the upper 32 bits, largest first. Four passes leave the result in `keys`."""
    source, target = keys, spare
    for shift in range(32, 64, 8):
        counts[:] = 0
        for key in source:
            counts[(key >> np.uint64(shift)) & np.uint64(255)] += 1
        ahead = 0
        for digit in range(255, -1, -1):
            ahead, counts[digit] = ahead + counts[digit], ahead
        for key in source:
            bucket = (key >> np.uint64(shift)) & np.uint64(255)
            target[counts[bucket]] = key
            counts[bucket] += 1
        source, target = target, source


@kernel
def sum_rank_terms(
    data: NDArray[np.float32],
    indices: NDArray[np.int32],
    indptr: NDArray[np.int64],
    starts: NDArray[np.uint32],
    sets: NDArray[np.uint32],
    at_midrank: NDArray[np.float64],
    running: NDArray[np.float64],
    undetected: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None:
    """Rank each row once and sum, for each term and set, what its detected genes add over an undetected one.

    A tie at ranks `first + 1` to `last` takes the term at its midrank, `at_midrank[:, first + last]`,
    plus the term's mean over those ranks, from its running sum `running`.
    """
    bits = data.view(np.uint32)
    n_genes, n_terms = len(starts) - 1, out.shape[0]
    keys, spare = np.empty(n_genes, np.uint64), np.empty(n_genes, np.uint64)
    counts = np.empty(256, np.uint32)
    hits = np.empty(len(sets), np.uint32)
    for row in range(len(indptr) - 1):
        n = 0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            # Positive floats sort as their bits do.
            keys[n] = (np.uint64(bits[k]) << np.uint64(32)) | np.uint64(indices[k])
            n += 1
        _sort_descending(keys[:n], spare[:n], counts)
        first = 0
        while first < n:
            floor = np.int64(keys[first] >> np.uint64(32)) - _TIE_BITS
            last, n_hits = first, np.uint64(0)
            while last < n and np.int64(keys[last] >> np.uint64(32)) >= floor:
                gene = np.uint32(keys[last])
                for k in range(np.uint64(starts[gene]), np.uint64(starts[gene + np.uint32(1)])):
                    hits[n_hits] = sets[k]
                    n_hits += np.uint64(1)
                last += 1
            if n_hits:
                for term in range(n_terms):
                    mean = (running[term, last] - running[term, first]) / (last - first)
                    gain = at_midrank[term, first + last] + mean - undetected[term, row]
                    sums = out[term, row]
                    for k in range(n_hits):
                        sums[hits[k]] += gain
            first = last


@kernel
def sum_values(
    data: NDArray[np.float32],
    indices: NDArray[np.int32],
    indptr: NDArray[np.int64],
    starts: NDArray[np.uint32],
    sets: NDArray[np.uint32],
    out: NDArray[np.float64],
) -> None:
    """Sum each row's values over each set."""
    for row in range(len(indptr) - 1):
        sums = out[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = np.uint32(indices[k])
            for member in range(np.uint64(starts[gene]), np.uint64(starts[gene + np.uint32(1)])):
                sums[sets[member]] += data[k]
