"""Find a table whose columns may have any names, by the shape of its rows."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..errors import InputError
from ._files import lines_in
from ._layout import Layout
from ._numbers import decimal_mark, number_in, text_of
from ._rows import delimiter_of, split_lines, with_row_names

NOTE = re.compile(r'"?[#!^`]')  # Comments, and GEO's lines about a series or a platform.
_LAST_SPACES = re.compile(rb"(?<![ \t])[ \t]++$", re.MULTILINE)


def _is_units(row: list[str], below: list[str]) -> bool:
    """Tell whether a row is a second header, with words wherever the row below has numbers."""
    above = [cell for cell, under in zip(row[1:], below[1:], strict=False) if under[:1].isdigit()]
    is_repeated = len(set(above)) <= len(above) / 2 and all(text_of(cell) for cell in above)
    has_digits = any(map(str.isdigit, "".join([row[0], *above])))  # As a patient's id has.
    return len(above) > 1 and (is_repeated or not row[0]) and not has_digits


def _has_numbers(row: list[str]) -> bool:
    return any(number_in(cell) is not None for cell in row)


def _first_rows(path: Path, text: bytes, delimiter: str) -> tuple[list[list[str]], list[int], list[str]]:
    """Give some rows that are not notes, the number of lines up to the end of each, and those lines."""
    rows, ends, lines, effort = [], [], [], 0

    def recorded() -> Iterator[str]:
        for line in lines_in(text):
            lines.append(line)
            if not NOTE.match(line):
                yield line

    for row in split_lines(path, recorded(), delimiter):
        rows.append(row)
        ends.append(len(lines))
        if (effort := effort + min(max(len(row), 100), 400)) >= 4800:  # 48 short rows, or 12 long ones.
            break
    return rows, ends, lines


def _spread_rows(path: Path, text: bytes, start: int, delimiter: str, width: int) -> list[list[str]]:
    """Give rows from all over the table that may show a decimal mark."""
    marks = (b".", b'"' if delimiter == "," else b",")
    if all(text.find(mark, start) < 0 for mark in marks):
        return []
    step = 1 + (len(text) - start) // min(200, 1 + 50_000 // width)
    stream = io.BytesIO(text)
    rows: list[list[str]] = []
    for at in sorted({text.rfind(b"\n", start - 1, at) + 1 for at in range(start, len(text), step)}):
        stream.seek(at)
        if any(map((line := stream.readline()).__contains__, marks)) and not NOTE.match(line.decode()):
            rows += split_lines(path, [line.decode()], delimiter)
    return rows


def _header_place(rows: list[list[str]]) -> int:
    """A title fills fewer fields than the header, which may leave its corner empty."""
    filled = [sum(map(bool, row)) for row in rows]
    if max(filled) == 2 and len(rows[0]) == 2 and not rows[0][0]:  # One sample, as pandas saves a Series.
        return 0
    usual = sorted(filled)[-1 if len(rows) < 10 else -2]
    at = next(at for at, n in enumerate(filled) if n >= min(max(2, usual - 1), max(4, 0.7 * usual)))
    below = rows[at + 1] if at + 1 < len(rows) else []
    is_title = filled[at] < min(4, sum(map(bool, below))) and rows[at][0] and not _has_numbers(below)
    return at + bool(is_title)


def find_table(path: Path, text: bytes) -> tuple[Layout, list[str], bytes]:
    """Give the layout, the first row of data, and the text below the header."""
    plain = list(
        islice((line for line in lines_in(text) if not NOTE.match(line) and not line.isspace()), 100)
    )
    delimiter = delimiter_of(plain)
    if (
        sum(delimiter in line for line in plain) < len(plain) / 2
        and len({len(line.split()) for line in plain[1:]}) == 1
    ):
        delimiter, text = " ", _LAST_SPACES.sub(b"", text)  # As R's write.table has it.
    rows, ends, lines = _first_rows(path, text, delimiter)
    if not any(sum(map(bool, row)) > 1 for row in rows):
        raise InputError(f"{path} holds no table: it needs a header and two or more columns.")
    at = _header_place(rows)
    header, body, n_above = rows[at], rows[at + 1 :], ends[at]
    if n_above > 1 and lines[n_above - 2].startswith("#") and _has_numbers(header):
        commented = next(split_lines(path, [lines[n_above - 2][1:]], delimiter), [])
        if len(commented) == len(header) and all(commented) and not _has_numbers(commented):
            header, body, n_above = commented, rows[at:], n_above - 1
    if len(body) > 1 and n_above == ends[at] and _is_units(body[0], body[1]):
        body, n_above = body[1:], ends[at + 1]
    header = with_row_names(header, body)
    if not body:
        raise InputError(f"{path} has a header and no rows.")
    above = lines[:n_above]
    start = len("".join(above).encode())
    mark = decimal_mark(body, lambda: _spread_rows(path, text, start, delimiter, len(header)), delimiter)
    first = next((row for row in body if any(row[1:])), body[0])
    return Layout(path, delimiter, header, above, True, mark), first + [""] * len(header), text[start:]
