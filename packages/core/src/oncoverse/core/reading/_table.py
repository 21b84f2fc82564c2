"""Read delimited text as a table of numbers and text, quickly however long or wide it is."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError
from ._files import lines_in
from ._layout import Layout
from ._numbers import SWAP, marked_number
from ._rows import check_padding, check_quotes, plain_name, split_lines
from ._shape import NOTE, find_table

type Floats = NDArray[np.float64]
type Cells = NDArray[np.object_]
type Strays = dict[int, dict[int, str]]  # By column and row, the words found among numbers.

CHUNK_CELLS = 1 << 19
_TOTAL = re.compile(r'"?((grand )?total|sum|mean|average)"?[\t;,]', re.IGNORECASE)
_BLANKS = dict.fromkeys(("", "NA", "null", "NULL", "N/A"), "nan")


def _rows(layout: Layout, lines: list[str], is_padded: bool) -> Iterator[list[str]]:
    """Give rows as wide as the header. `is_padded` fills those that stop short."""
    width = len(layout.names)
    for row in split_lines(layout.path, lines, layout.delimiter):
        is_note = not any(row[1:]) and (row[0].count(" ") >= min(len(row), 2) or NOTE.match(row[0]))
        if is_note or row == layout.names:
            continue
        if any(row[width:]) or (not is_padded and any(layout.names[len(row) :])):
            raise InputError(
                f"In {layout.path}, the row that starts with {row[0][:40]!r} has {len(row):,} fields and "
                f"the header {width:,}. Correct that row; if it is the last, the file may be cut short."
            )
        yield row[:width] + [""] * (width - len(row))


def _spelt_for_numpy(line: str, delimiter: str) -> str:
    line = line.rstrip("\r\n") + delimiter
    for blank in _BLANKS:
        while (field := delimiter + blank + delimiter) in line:
            line = line.replace(field, f"{delimiter}nan{delimiter}")
    return line[:-1]


def _quick(layout: Layout, lines: list[str], is_text: NDArray[np.bool_]) -> tuple[Floats, Cells] | None:
    """None if there is a stray word, a ragged row or a row that may not be data."""
    if layout.delimiter == layout.mark or is_text.mean() > 0.1:
        return None

    def swapped(texts: Iterable[str]) -> Iterable[str]:
        return (text.translate(SWAP) for text in texts) if layout.mark == "," else texts

    runs = [(text, len(list(run))) for text, run in groupby(is_text)]
    dtype = np.dtype([(f"f{at}", object if text else float, (n,)) for at, (text, n) in enumerate(runs)])
    for spelt in (lines, (_spelt_for_numpy(line, layout.delimiter) for line in lines)):
        try:
            found = np.loadtxt(
                swapped(spelt), dtype, delimiter=layout.delimiter, quotechar='"', comments=None, ndmin=1
            )
        except ValueError:
            continue
        numbers, texts = (
            np.hstack([found[f"f{at}"] for at, (text, _) in enumerate(runs) if text == kind])
            for kind in (False, True)
        )
        stripped = [cell.strip(' "') for cell in swapped(texts.ravel().tolist())]
        cells = np.array(["" if cell == "nan" else cell for cell in stripped], object).reshape(texts.shape)
        unnamed = [not name or " " in name or name[0] == "#" for name in cells[:, 0]]
        if not np.isnan(numbers[unnamed]).all(axis=1).any() and layout.names[0] not in filter(
            None, cells[:, 0]
        ):
            return numbers, cells
    return None


def _careful(
    layout: Layout, rows: list[list[str]], is_text: NDArray[np.bool_], strays: Strays, start: int
) -> tuple[Floats, Cells]:
    cells, columns = np.array(rows, dtype=object).reshape(-1, len(is_text)), np.flatnonzero(~is_text)
    numbers = np.empty((len(cells), len(columns)))
    for at, row in enumerate(cells[:, columns].tolist()):
        try:
            if "_" in "".join(row):  # Python would read 1_2 as 12.
                raise ValueError
            plain = [cell.translate(SWAP) for cell in row] if layout.mark == "," else row
            numbers[at] = list(map(float, map(_BLANKS.get, plain, plain, strict=True)))  # type: ignore[arg-type]
        except ValueError:
            numbers[at] = found = [marked_number(cell, layout.mark) for cell in row]
            for column, cell, number in zip(columns, row, found, strict=True):
                if number is None:
                    strays[int(column)][start + at] = cell
    return numbers, cells[:, is_text]


def _assemble(
    header: list[str], is_text: NDArray[np.bool_], numbers: Floats, texts: Cells, strays: Strays
) -> pd.DataFrame:
    number_places = np.flatnonzero(~is_text)
    is_mixed = np.isin(number_places, list(strays))
    mixed = numbers[:, is_mixed].astype(object)
    for at, column in enumerate(sorted(strays)):
        mixed[list(strays[column]), at] = list(strays[column].values())
    words = dict(zip([*np.flatnonzero(is_text), *sorted(strays)], np.hstack([texts, mixed]).T, strict=True))
    words = {at: cells for at, cells in words.items() if header[at] or any(cells)}
    table = pd.DataFrame(
        numbers[:, ~is_mixed] if strays else numbers, columns=number_places[~is_mixed], copy=False
    )
    table = pd.concat([pd.DataFrame(words, table.index, dtype=object), table], axis=1).sort_index(axis=1)
    return table.set_axis([header[int(at)] for at in table.columns.tolist()], axis=1)


def parse_table(path: Path, text: bytes, *, is_padded: bool, id_names: Collection[str] = ()) -> pd.DataFrame:
    """Give floats for columns of numbers, and text for the rest.

    `is_padded` fills rows that stop short. Columns with a plain name in `id_names` keep their leading zeros.
    """
    layout, first, below = find_table(path, text)
    header, mark = layout.names, layout.mark
    # Below the header, an id may start with "#".
    lines = [line for line in lines_in(below) if not line.isspace() and not line.startswith(("# ", "!"))]
    lines = lines[:-1] if len(lines) > 1 and _TOTAL.match(lines[-1]) else lines
    check_padding(len(lines), len(header), len(below))
    is_text = np.array(
        [
            not name or plain_name(name) in id_names or marked_number(cell, mark) is None
            for name, cell in zip(header, first, strict=False)
        ]
    )
    is_first_text, is_text[0] = is_text[0], True
    step = max(CHUNK_CELLS // len(header), 1)
    if b'"' in below and any(line.count('"') % 2 for line in lines):
        check_quotes(path, lines, layout.delimiter, len(header))
        step = len(lines)  # A line break within quotes must not part two chunks.
    elif not lines[-1].endswith("\n"):  # A last row that stops short was cut.
        list(_rows(layout, lines[-1:], is_padded=False))
    del below
    strays: Strays = defaultdict(dict)
    numbers, texts, n_rows = np.empty((len(lines), (~is_text).sum())), [], 0
    for start in range(0, len(lines), step):
        chunk = lines[start : start + step]
        block, words = _quick(layout, chunk, is_text) or _careful(
            layout, list(_rows(layout, chunk, is_padded)), is_text, strays, n_rows
        )
        numbers[n_rows : n_rows + len(block)] = block
        texts.append(words)
        n_rows += len(block)
    cells = np.vstack(texts)
    if not is_first_text:  # The first column may hold names, so only its marks are made plain.
        found = ((cell, marked_number(cell, mark) if {*cell} & {*",."} else None) for cell in cells[:, 0])
        cells[:, 0] = [cell if number is None else repr(number) for cell, number in found]
    return _assemble(header, is_text, numbers[:n_rows], cells, strays)
