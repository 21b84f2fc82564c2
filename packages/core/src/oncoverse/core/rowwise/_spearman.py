"""Spearman's correlation of sparse rows with up to eight vectors, in one sweep.

A row's zeros are one tie, never visited. Its other values are few, so they are tallied by value and only the
distinct ones are sorted.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from ..compute import kernel
from ..expression import Block
from ._products import aligned

MAX_VECTORS = 8
_WIDTH = 2 * MAX_VECTORS  # A column's rank in each vector, then whether each has it.
_TIE_STEPS = 32  # Floats this few steps apart are equal but for the rounding of an undone log.


@intrinsic
def _add_row(_: Any, sums: Any, level: Any, table: Any, column: Any) -> Any:
    """Do sums[level] += table[column] in vector registers. numba unrolls so short a loop into scalars."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def row(argument: int, bits: int) -> Any:
            data = context.make_array(signature.args[argument])(context, builder, arguments[argument]).data
            rows = builder.bitcast(data, ir.VectorType(ir.IntType(bits), _WIDTH).as_pointer())
            return builder.gep(rows, [arguments[argument + 1]])

        target = row(0, 32)
        before = builder.load(target, align=4)
        term = builder.sext(builder.load(row(2, 16), align=2), before.type)
        builder.store(builder.add(before, term), target, align=4)

    return numba.void(sums, numba.int64, table, numba.int64), emit


@kernel
def _tally(
    bits: NDArray[np.uint32], columns: NDArray, table: NDArray, slots: NDArray, sums: NDArray, keys: NDArray
) -> int:
    """Sum the table by value. Give the number of values; each one's key is its bits, then its slot."""
    mask, n_levels = np.uint64(len(slots) - 1), 0
    for k in range(len(bits)):
        value = bits[k]
        slot = (np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40) & mask
        while slots[slot] != value:
            if slots[slot] == 0:
                slots[slot], keys[n_levels] = value, np.int64(value) << 32 | np.int64(slot)
                n_levels += 1
            else:
                slot = (slot + np.uint64(1)) & mask
        _add_row(sums, slot, table, columns[k])
    return n_levels


@kernel
def _sort(keys: NDArray[np.int64], spare: NDArray[np.int64], starts: NDArray[np.int32]) -> None:
    """Sort by the upper half, a byte at a time. Positive floats sort as their bits do."""
    for shift in range(32, 64, 8):
        for digit in range(257):
            starts[digit] = 0
        for key in keys:
            starts[(key >> shift & 255) + 1] += 1
        before = 0
        for digit in range(256):
            before += starts[digit]
            starts[digit] = before
        for key in keys:
            spare[starts[key >> shift & 255]] = key
            starts[key >> shift & 255] += 1
        keys, spare = spare, keys


@kernel
def _correlate(keys: NDArray[np.int64], sums: NDArray[np.int32], vector: int, n: float) -> float:
    """Give the product of the row's ranks, centred and of length 1, with the vector's."""
    zeros = n
    for key in keys:
        zeros -= sums[key & 0xFFFFFFFF, MAX_VECTORS + vector]
    product, ties, below, weight, size, first = 0.0, zeros**3 - zeros, 0.0, 0.0, 0.0, 0
    for k in range(len(keys)):
        weight += sums[keys[k] & 0xFFFFFFFF, vector]
        size += sums[keys[k] & 0xFFFFFFFF, MAX_VECTORS + vector]
        if k + 1 == len(keys) or (keys[k + 1] >> 32) - (keys[first] >> 32) > _TIE_STEPS:
            # The vector's ranks sum to zero, so the row's may be counted from that of its zeros.
            product += weight * (below + (zeros + size) / 2)
            ties += size**3 - size
            below, weight, size, first = below + size, 0.0, 0.0, k + 1
    return product / np.sqrt((n**3 - n - ties) / 12) if ties < n**3 - n else np.nan


@kernel
def _sweep(
    bits: NDArray[np.uint32],
    indices: NDArray[np.int32],
    indptr: NDArray[np.int64],
    table: NDArray[np.int16],
    sizes: NDArray[np.float64],
    scratch: tuple[NDArray, ...],
    out: NDArray[np.float64],
) -> None:
    slots, sums, keys, spare, starts = scratch
    for row in range(len(out)):
        start, stop = indptr[row], indptr[row + 1]
        n_levels = _tally(bits[start:stop], indices[start:stop], table, slots, sums, keys)
        _sort(keys[:n_levels], spare[:n_levels], starts)
        for vector in range(len(sizes)):
            out[row, vector] = _correlate(keys[:n_levels], sums, vector, sizes[vector])
        for key in keys[:n_levels]:
            slots[key & 0xFFFFFFFF] = 0
            for lane in range(_WIDTH):
                sums[key & 0xFFFFFFFF, lane] = 0


def centred_ranks(values: NDArray[np.floating]) -> NDArray[np.intp]:
    """Give twice the midranks, less their mean: whole numbers that sum to zero."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (2 * np.cumsum(counts) - counts - len(values))[level]


class Spearman:
    """Vectors by columns. Each is compared with a row over its own columns, those where it is not NaN."""

    def __init__(self, vectors: NDArray[np.floating]) -> None:
        has_column = ~np.isnan(vectors)
        self._sizes = has_column.sum(axis=1).astype(np.float64)
        if len(vectors) > MAX_VECTORS or self._sizes.max() >= 2**15:
            raise ValueError(f"The limit is {MAX_VECTORS} vectors of {2**15 - 1:,} values.")
        table = np.zeros((_WIDTH, vectors.shape[1]), np.int16)
        self._lengths = np.empty(len(vectors))
        for vector, own in enumerate(has_column):
            ranks = centred_ranks(vectors[vector][own])
            table[vector][own], table[MAX_VECTORS + vector] = ranks, own
            self._lengths[vector] = np.sqrt(np.sum(ranks**2.0)) or np.nan
        self._table = aligned(table.T)

    def correlate(self, block: Block) -> NDArray[np.float64]:
        """Give rows by vectors, for a block of positive values. A constant row gives NaN."""
        longest = int(np.diff(block.indptr).max(initial=0))
        n_slots = 2 << longest.bit_length()
        hashed = np.zeros(n_slots, np.uint32), aligned(np.zeros((n_slots, _WIDTH), np.int32))
        scratch = (*hashed, *np.empty((2, longest), np.int64), np.empty(257, np.int32))
        out = np.empty((block.n_rows, len(self._sizes)))
        _sweep(
            block.data.view(np.uint32), block.indices, block.indptr, self._table, self._sizes, scratch, out
        )
        return out / self._lengths
