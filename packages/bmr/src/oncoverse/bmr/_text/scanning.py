"""A fast path for large tab-separated files of labels and whole numbers. It gives up on anything irregular.

pyarrow copies every field before it converts it. One pass that does both takes a fraction of the time.
"""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import uint64
from numpy.typing import NDArray

from oncoverse.core.compute import kernel, ordered_map

from .stream import Rows

_BLOCK_BYTES = 2**21
_SLOT_BITS = 16
_MAX_LABELS = 3 * 2**_SLOT_BITS // 4  # In one block.
_SKIP, _INTEGER, _LABEL = 0, 1, 2
_TAB, _LF, _CR, _ZERO = b"\t\n\r0"
_RECORD = np.dtype([(name, uint64) for name in ("hash", "column", "start", "length", "code")])
_ONES = uint64(0x0101010101010101)
_MIXER = uint64(0x9E3779B97F4A7C15)  # It is odd, so a product loses nothing.


@kernel
def _scan(text: Any, words: Any, plan: Any, integers: Any, codes: Any, slots: Any, labels: Any) -> int:
    """Fill the outputs, and give the number of labels or -1. `text` ends in a line feed.

    `words` has the eight bytes from each place in `text`. `plan` has each column's kind, its place in the
    outputs, and its labels so far. `slots` is a hash table of places in `labels`, which count from 1.
    Indices are unsigned, which spares numba's check for negative ones.
    """
    zero, one, eight = uint64(0), uint64(1), uint64(8)
    at = row = n_labels = zero
    while at < uint64(len(text)):
        for place in range(len(plan)):
            column, start, value = uint64(place), at, zero
            if plan[column, 0] == _INTEGER:
                while _ZERO <= text[at] <= _ZERO + 9:
                    value = uint64(10) * value + uint64(text[at] - _ZERO)
                    at += one
                if at - start - one >= uint64(10) or value >> uint64(32):
                    return -1
                integers[plan[column, 1] + row] = value
            else:
                stops = zero
                while not stops:  # Its lowest bit is the top one of the first control character.
                    word = words[at]
                    stops = (word - uint64(_CR + 1) * _ONES) & ~word & uint64(128) * _ONES
                    before = ((stops & -stops) >> uint64(7)) - one
                    value = (value ^ (word & before)) * _MIXER
                    at += (before & _ONES) * _ONES >> uint64(56)  # The product adds up a 1 for each byte.
            if plan[column, 0] == _LABEL:
                length, slot = at - start, np.uint16((value >> uint64(64 - _SLOT_BITS)) + column)
                while slots[slot]:
                    label = slots[slot]
                    differences, done = (labels[label].hash ^ value) | (labels[label].column ^ column), eight
                    differences |= labels[label].length ^ length
                    while done <= length and not differences:  # The hash then settles the rest.
                        differences = words[start + done - eight] ^ words[labels[label].start + done - eight]
                        done += eight
                    if not differences:
                        break
                    slot = np.uint16(slot + 1)
                else:
                    if n_labels == _MAX_LABELS:
                        return -1
                    n_labels += one
                    slots[slot], new = n_labels, labels[n_labels]
                    new.hash, new.column, new.start, new.length = value, column, start, length
                    new.code = plan[column, 2]
                    plan[column, 2] += one
                codes[plan[column, 1] + row] = labels[slots[slot]].code
            if place < len(plan) - 1:
                if text[at] != _TAB:
                    return -1
                at += one
        if text[at] == _CR:
            at += one
        if text[at] != _LF:
            return -1
        at, row = at + one, row + one
    return int(np.int64(n_labels))


def _blocks(stream: Any, n_buffers: int) -> Iterator[NDArray[np.uint8]]:
    """Give whole lines and seven spare bytes, in buffers that are used in turn."""
    rest = bytearray()
    for block in cycle(bytearray(_BLOCK_BYTES + 8) for _ in range(n_buffers)):
        block[: len(rest)] = rest
        size = len(rest) + stream.readinto(memoryview(block)[len(rest) : _BLOCK_BYTES])
        if not size:
            return
        if not (end := block.rfind(b"\n", 0, size) + 1):
            if size == _BLOCK_BYTES:
                raise pa.ArrowInvalid("A line is too long to scan.")
            block[size], end = _LF, size + 1
        rest = block[end:size]
        yield np.frombuffer(block, np.uint8, end + 7)


def _strings(text: NDArray[np.uint8], labels: NDArray[np.void]) -> pa.Array:
    start, length = labels["start"].astype(np.int64), labels["length"].astype(np.int64)
    offsets = np.r_[0, length.cumsum()].astype(np.int32)
    data = text[np.arange(offsets[-1]) + np.repeat(start - offsets[:-1], length)]
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(start), buffers).cast(pa.string())  # This checks the UTF-8.


def scan(rows: Rows, n_columns: int, types: dict[int, Any], threads: int) -> pa.Table | None:
    """Read the columns in `types`, each int64 or a dictionary, or give None. Numbers come as uint32."""
    kinds, outputs = np.zeros(n_columns, uint64), np.zeros(n_columns, uint64)
    for column, kind in types.items():
        code = _INTEGER if kind == pa.int64() else _LABEL
        outputs[column], kinds[column] = np.sum(kinds == code), code

    def read(block: NDArray[np.uint8]) -> pa.RecordBatch | None:
        text = block[:-7]
        words, n_rows = np.ndarray(len(text), uint64, block, strides=(1,)), np.count_nonzero(text == _LF)
        plan = np.column_stack([kinds, outputs * uint64(n_rows), np.zeros_like(kinds)])
        integers = np.empty((np.sum(kinds == _INTEGER), n_rows), np.uint32)
        codes = np.empty((np.sum(kinds == _LABEL), n_rows), np.uint16)
        slots, labels = np.zeros(2**_SLOT_BITS, np.uint16), np.empty(_MAX_LABELS + 1, _RECORD)
        if (n_labels := _scan(text, words, plan, integers.ravel(), codes.ravel(), slots, labels)) < 0:
            return None
        labels, columns = labels[1 : n_labels + 1], {}
        for column in types:
            if kinds[column] == _INTEGER:
                columns[str(column)] = pa.array(integers[outputs[column]])
            else:
                names = _strings(text, labels[labels["column"] == column])
                columns[str(column)] = pa.DictionaryArray.from_arrays(
                    codes[outputs[column]], names, safe=False
                )
        return pa.record_batch(columns)

    batches = []
    for batch in ordered_map(read, rows.limited(_blocks(rows.stream, threads + 2)), threads):
        if batch is None:
            return None
        batches.append(batch)
    return pa.Table.from_batches(batches) if batches else None
