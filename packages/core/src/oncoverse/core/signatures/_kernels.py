"""Row-wise loops of the signature scores. Positions are unsigned to spare numba's check for negatives."""

import numpy as np
from numpy.typing import NDArray

from ..compute import kernel

# Values this close are one value: undoing a log and adding repeated genes both round in float32.
_TIE_BITS = 32
# Spare entries that `sets` must have at its end.
PADDING = 4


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
def _group_equal(
    bits: NDArray[np.uint32], table: NDArray[np.uint64], slots: NDArray[np.uint32], keys: NDArray[np.uint64]
) -> int:
    """Count equal values in an open hash table, as value << 32 | count. Give the number of distinct ones.

    `slots` receives each value's slot and `keys` each distinct value << 32 | slot. UMI counts take a few
    dozen distinct values in a cell, so sorting those costs next to nothing.
    """
    last_slot, n_distinct = np.uint64(len(table) - 1), 0
    for k in range(len(bits)):
        value = np.uint64(bits[k])
        slot = (value * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & last_slot
        while table[slot] >> np.uint64(32) != value:
            if table[slot] == 0:
                table[slot] = value << np.uint64(32)
                keys[n_distinct] = table[slot] | slot
                n_distinct += 1
            else:
                slot = (slot + np.uint64(1)) & last_slot
        table[slot] += np.uint64(1)
        slots[k] = slot
    return n_distinct


@kernel
def _list_memberships(
    genes: NDArray[np.int32], slots: NDArray[np.uint32], starts: NDArray, sets: NDArray, found: NDArray
) -> np.int64:
    """List the slot and set of every membership of the detected genes. Give their number."""
    n = np.uint64(0)
    for k in range(len(genes)):
        gene = np.uint64(np.uint32(genes[k]))
        first, count = np.uint64(starts[gene]), np.uint64(starts[gene + np.uint64(1)] - starts[gene])
        # Writing the first few whether or not they exist avoids a branch that cannot be predicted.
        for j in range(np.uint64(0), np.uint64(PADDING)):
            found[0, n + j], found[1, n + j] = slots[k], sets[first + j]
        for j in range(np.uint64(PADDING), count):
            found[0, n + j], found[1, n + j] = slots[k], sets[first + j]
        n += count
    return np.int64(n)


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
    bits = data.view(np.uint32)  # Positive floats sort as their bits do.
    longest, n_terms = 1, out.shape[0]
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    size = 2
    while size < 2 * longest:
        size *= 2
    table, gains = np.zeros(size, np.uint64), np.empty((n_terms, size))
    keys, spare = np.empty(longest, np.uint64), np.empty(longest, np.uint64)
    slots, counts = np.empty(longest, np.uint32), np.empty(256, np.uint32)
    found = np.empty((2, len(sets)), np.uint32)
    for row in range(len(indptr) - 1):
        n = _group_equal(bits[indptr[row] : indptr[row + 1]], table, slots, keys)
        _sort_descending(keys[:n], spare[:n], counts)
        start, first = 0, np.int64(0)
        while start < n:
            floor = np.int64(keys[start] >> np.uint64(32)) - _TIE_BITS
            stop, last = start, first
            while stop < n and np.int64(keys[stop] >> np.uint64(32)) >= floor:
                slot = np.uint32(keys[stop])
                last += np.int64(np.uint32(table[slot]))
                table[slot] = 0
                stop += 1
            for term in range(n_terms):
                mean = (running[term, last] - running[term, first]) / (last - first)
                for k in range(start, stop):
                    gains[term, np.uint32(keys[k])] = (
                        at_midrank[term, first + last] + mean - undetected[term, row]
                    )
            start, first = stop, last
        n_found = _list_memberships(indices[indptr[row] : indptr[row + 1]], slots, starts, sets, found)
        for term in range(n_terms):
            sums, gain = out[term, row], gains[term]
            for k in range(n_found):
                sums[found[1, k]] += gain[found[0, k]]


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
