"""Read delimited text as a table of numbers and text, quickly however long or wide it is."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

from ..compute import ordered_map, thread_count
from ..errors import InputError
from ._cells import LINE_END, Bytes, Places, split_cells
from ._files import count_byte
from ._layout import Layout
from ._numbers import marked_number
from ._rows import check_padding, plain_name, split_lines
from ._shape import NOTE, find_table

type Cells = NDArray[np.object_]

CHUNK_BYTES = 1 << 20
_TOTAL = re.compile(r"(grand )?total|sum|mean|average", re.IGNORECASE)


class _Chunk(NamedTuple):
    """Some lines, and what `split_cells` found in them."""

    data: Bytes
    is_ended: bool  # Or else its last row may have been cut.
    numbers: NDArray[np.float64]
    rows: Places
    places: Places
    texts: str


def _parts(text: bytes, start: int) -> Iterator[tuple[slice, Bytes]]:
    """Give runs of lines, and their numbers. A line break within quotes does not part two."""
    whole, stop, first_line, n_lines, is_open = np.frombuffer(text, np.uint8), start, 0, 0, False
    while stop < len(text):
        at, stop = stop, text.find(b"\n", stop + CHUNK_BYTES) + 1 or len(text)
        n_lines += count_byte(whole[at : stop - 1], b"\n") + 1
        is_open ^= text.find(b'"', at, stop) >= 0 and count_byte(whole[at:stop], b'"') % 2 == 1
        if not is_open or stop == len(text):
            yield slice(first_line, n_lines), whole[start:stop]
            start, first_line = stop, n_lines


def _are_data(layout: Layout, chunk: _Chunk, firsts: Cells) -> NDArray[np.bool_]:
    """Leave out empty rows, notes and a repeated header. Below the header, an id may start with "#"."""
    data, (starts, n_cells, n_filled) = chunk.data, chunk.rows.T
    is_data = n_filled > 0
    leads, seconds = data[starts], data.take(starts + 1, mode="clip")
    is_data &= (leads != ord("!")) & ((leads != ord("#")) | (seconds != ord(" ")))
    for at in np.flatnonzero(is_data & ((n_filled == 1) | (firsts == layout.names[0]))).tolist():
        if n_filled[at] == 1:
            first = firsts[at].strip()
            is_data[at] = bool(first) and first.count(" ") < min(n_cells[at], 2) and not NOTE.match(first)
        else:
            line = data[starts[at] : starts[at + 1] if at + 1 < len(starts) else None].tobytes().decode()
            is_data[at] = list(split_lines(layout.path, [line], layout.delimiter)) != [layout.names]
    return is_data


class _Body:
    """The rows under a header. A column's slot is its place among the numbers or, inverted, the texts."""

    def __init__(self, layout: Layout, is_text: NDArray[np.bool_], n_lines: int, is_padded: bool) -> None:
        self.layout, self.is_text, self.is_padded, self.n_rows = layout, is_text, is_padded, 0
        self.n_named = next(n for n in range(len(is_text), 0, -1) if layout.names[n - 1])
        self.slots = np.where(is_text, -np.cumsum(is_text), np.cumsum(~is_text) - 1)
        self.numbers = np.empty((n_lines, np.count_nonzero(~is_text)))
        self.texts = np.empty((n_lines, np.count_nonzero(is_text)), object)
        self.strays: list[tuple[Places, Places, Cells]] = []  # Words among numbers, by row and column.

    def split(self, part: tuple[slice, Bytes]) -> _Chunk:
        """Write the numbers at the place of their lines, which lets chunks be split at once."""
        numbers, is_ended = self.numbers[part[0]], part[1][-1] == LINE_END
        data, n_lines = part[1] if is_ended else np.append(part[1], np.uint8(LINE_END)), len(numbers)
        data.flags.writeable = False  # Or numba compiles the kernel for both kinds.
        numbers[:] = np.nan
        rows, places = np.empty((n_lines, 3), np.int64), np.empty((n_lines * len(self.slots), 2), np.int64)
        texts = np.empty(len(data), np.uint8)
        delimiter, mark = ord(self.layout.delimiter), ord(self.layout.mark or ".")
        n_rows, n_texts, n_bytes = split_cells(
            data, delimiter, mark, self.slots, numbers, rows, places, texts
        )
        spelt = str(texts[:n_bytes].data, "utf-8")
        return _Chunk(data, is_ended, numbers[:n_rows], rows[:n_rows], places[:n_texts], spelt)

    def add(self, chunk: _Chunk) -> None:
        """Move the next chunk's rows of data up to those before."""
        start, (row, column) = self.n_rows, chunk.places.T
        cells, is_text = np.fromiter(chunk.texts.split("\0"), object, len(row)), self.is_text[column]
        texts = self.texts[start : start + len(chunk.rows)]
        texts[:] = ""
        texts[row[is_text], ~self.slots[column[is_text]]] = cells[is_text]
        is_data = _are_data(self.layout, chunk, texts[:, 0])
        self._check_widths(chunk, texts[:, 0], is_data)
        kept = slice(None) if is_data.all() else is_data
        self.n_rows += int(np.count_nonzero(is_data))
        self.numbers[start : self.n_rows], self.texts[start : self.n_rows] = chunk.numbers[kept], texts[kept]
        if (is_odd := ~is_text & is_data[row]).any():
            self._place((start + np.cumsum(is_data) - 1)[row[is_odd]], column[is_odd], cells[is_odd])

    def _check_widths(self, chunk: _Chunk, firsts: Cells, is_data: NDArray[np.bool_]) -> None:
        _, n_cells, n_filled = chunk.rows.T
        is_short = n_cells < self.n_named
        is_short[: len(is_short) - (not chunk.is_ended)] &= not self.is_padded
        if len(ragged := np.flatnonzero(is_data & (is_short | (n_filled > len(self.slots))))):
            raise InputError(
                f"In {self.layout.path}, the row that starts with {firsts[ragged[0]][:40]!r} has "
                f"{n_cells[ragged[0]]:,} fields and the header {len(self.slots):,}. Correct that row; "
                "if it is the last, the file may be cut short."
            )

    def _place(self, row: Places, column: Places, cells: Cells) -> None:
        """Read what stands among numbers and is no plain one."""
        codes, distinct = pd.factorize(cells)
        found = [marked_number(cell, self.layout.mark) for cell in distinct]
        self.numbers[row, self.slots[column]] = np.array(found, float)[codes]
        if (is_word := np.array([number is None for number in found])[codes]).any():
            self.strays.append((row[is_word], column[is_word], cells[is_word]))

    def frame(self) -> pd.DataFrame:
        names, numbers, texts = self.layout.names, self.numbers[: self.n_rows], self.texts[: self.n_rows]
        number_places, text_places = np.flatnonzero(~self.is_text), np.flatnonzero(self.is_text)
        if self.strays:
            row, column, cells = map(np.concatenate, zip(*self.strays, strict=True))
            is_mixed = np.isin(number_places, column)
            places = np.append(text_places, number_places[is_mixed])
            # pandas takes a lone block to be in the order of the columns.
            texts, text_places = (
                np.hstack([texts, numbers[:, is_mixed]])[:, places.argsort()],
                np.sort(places),
            )
            texts[row, text_places.searchsorted(column)] = cells
            numbers, number_places = numbers[:, ~is_mixed], number_places[~is_mixed]
        n_rows = self.n_rows - (self.n_rows > 1 and bool(_TOTAL.fullmatch(texts[-1, 0])))
        blocks = [(texts[:n_rows].T, text_places), (numbers[:n_rows].T, number_places)]
        table = create_dataframe_from_blocks(
            [block for block in blocks if len(block[1])], pd.RangeIndex(n_rows), pd.Index(names)
        )
        empty = [at for slot, at in enumerate(text_places) if not names[at] and not any(texts[:n_rows, slot])]
        return table.iloc[:, np.delete(np.arange(len(names)), empty)] if empty else table


def parse_table(path: Path, text: bytes, *, is_padded: bool, id_names: Collection[str] = ()) -> pd.DataFrame:
    """Give floats for columns of numbers, and text for the rest.

    `is_padded` fills rows that stop short. Columns with a plain name in `id_names` keep their leading zeros.
    """
    layout, first, text, start = find_table(path, text)
    width, mark = len(layout.names), layout.mark
    parts = list(_parts(text, start))
    check_padding(n_lines := parts[-1][0].stop, width, len(text))
    is_text = [
        not name or plain_name(name) in id_names or marked_number(cell, mark) is None
        for name, cell in zip(layout.names, first, strict=False)
    ]
    body = _Body(layout, np.array([True, *is_text[1:]]), n_lines, is_padded)
    for chunk in ordered_map(body.split, parts, min(thread_count(None), len(parts))):
        body.add(chunk)
    if not is_text[0]:  # The first column may hold names, so only its marks are made plain.
        for at, cell in enumerate(body.texts[: body.n_rows, 0]):
            if "," in cell or (mark == "," and "." in cell):
                body.texts[at, 0] = cell if (found := marked_number(cell, mark)) is None else repr(found)
    return body.frame()
