"""Split rows into cells and read their plain numbers, in one pass over the bytes.

pandas, pyarrow and NumPy take several times as long on a matrix, and stop at a cell that is no number.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..compute import kernel

type Bytes = NDArray[np.uint8]
type Places = NDArray[np.int64]

TAB, LINE_END, SPACE, QUOTE, PLUS, MINUS, ZERO, NINE, SMALL_E, CAPITAL_E, CAPITAL_N, CAPITAL_A = (
    b'\t\n "+-09eENA'
)
EXACT = 2**53
_TENS = np.array([float(10**power) for power in range(23)])  # Those that a float holds exactly.
_FIVES = 5 ** np.arange(23)


@kernel
def _scaled(data: Bytes, at: int, digits: int, power: int) -> tuple[float, int]:
    """Give `digits / 10**power`, with any exponent that follows, as `float` rounds it; or else NaN."""
    if data[at] in (SMALL_E, CAPITAL_E) and data[at + 1] in (PLUS, MINUS) and ZERO <= data[at + 2] <= NINE:
        direction, exponent = 1 if data[at + 1] == MINUS else -1, 0
        at += 2
        while ZERO <= data[at] <= NINE and exponent < 100:
            exponent, at = 10 * exponent + (data[at] - ZERO), at + 1
        power += direction * exponent
    if abs(power) >= len(_TENS) or (digits > EXACT and power <= 0):
        return math.nan, at
    if digits <= EXACT:
        return digits / _TENS[power] if power >= 0 else digits * _TENS[-power], at
    fraction, exponent = math.frexp(digits / _FIVES[power])
    whole, shift = int(fraction * EXACT), 53 - exponent
    if shift < 0:
        return math.nan, at
    rest = (digits << shift) - whole * _FIVES[power]  # Both terms overflow, and their difference is exact.
    return math.ldexp(whole + rest / _FIVES[power], -shift - power), at


@kernel
def _closing_quote(data: Bytes, start: int, delimiter: int) -> int:
    """Give -1 for a stray quotation mark, which must not swallow the rows after it."""
    at, has_tab, has_line_end = start + 1, False, False
    while at < len(data) and (data[at] != QUOTE or data[at + 1] == QUOTE):
        has_tab |= data[at] == TAB
        has_line_end |= data[at] == LINE_END
        at += 1 + (data[at] == QUOTE)
    if at == len(data) or (has_line_end and has_tab and delimiter == TAB):
        return -1
    after = at + 1
    while data[after] == SPACE != delimiter:
        after += 1
    return at if data[after] == delimiter or data[after] == LINE_END else -1


@kernel
def split_cells(
    data: Bytes,
    delimiter: int,
    mark: int,
    slots: Places,
    numbers: NDArray[np.float64],
    rows: Places,
    places: Places,
    texts: Bytes,
) -> tuple[int, int, int]:
    """Fill the last four arrays from lines that each have their end. Give how much of the last three is used.

    `slots` has each column's place in `numbers`, or less than 0 for text. Any other cell that is not empty
    goes to `texts`, ended by a zero, and its row and column to `places`. `rows` gets each row's first byte,
    its number of cells, and the number up to the last that is not empty.
    """
    at = n_rows = n_texts = n_bytes = 0
    while at < len(data):
        rows[n_rows, 0], column, n_filled = at, 0, 0
        while column == 0 or data[at - 1] != LINE_END:
            slot, start, closing = slots[column] if column < len(slots) else -1, at, -1
            if data[at] <= QUOTE:
                while data[at] == SPACE:
                    at += 1
                closing = _closing_quote(data, at, delimiter) if data[at] == QUOTE else -1
                start = at + (closing >= 0)

            at = first = start + (data[start] == MINUS)
            digits, point = 0, -1
            while True:
                byte = data[np.uint64(at)]
                if ZERO <= byte <= NINE and digits < 9 * 10**17:
                    digits = 10 * digits + (byte - ZERO)
                elif byte == mark and point < 0 and (mark != delimiter or closing >= 0):
                    point = at
                else:
                    break
                at += 1
            value, power = math.nan, at - point - 1 if point >= 0 else 0
            if slot >= 0 and at - first > (point >= 0):
                if at - first < 16 and byte < CAPITAL_E:
                    value = digits / _TENS[power]
                else:
                    value, at = _scaled(data, at, digits, power)

            end = stop = at
            if closing >= 0 or byte != delimiter:
                at = max(at, closing)
                while data[at] != delimiter and data[at] != LINE_END:
                    at += 1
                stop = closing if closing >= 0 else at
                while stop > end and data[stop - 1] in (SPACE, TAB):
                    stop -= 1
            if stop == end and not math.isnan(value):
                numbers[n_rows, slot] = math.copysign(value, 0.5 - (first - start))
            elif slot >= 0 and stop == start + 2 and data[start] == CAPITAL_N and data[stop - 1] == CAPITAL_A:
                pass  # R's gaps are too many to leave to Python.
            elif stop > start and column < len(slots):
                while data[start] in (SPACE, TAB):
                    start += 1
                end = start
                while end < stop:
                    texts[n_bytes] = data[end]
                    n_bytes += 1
                    end += 1 + (closing >= 0 and data[end] == QUOTE)
                texts[n_bytes], places[n_texts, 0], places[n_texts, 1] = 0, n_rows, column
                n_bytes, n_texts = n_bytes + 1, n_texts + 1
            at, column = at + 1, column + 1
            n_filled = column if stop > start else n_filled
        rows[n_rows, 1], rows[n_rows, 2] = column, n_filled
        n_rows += 1
    return n_rows, n_texts, n_bytes
