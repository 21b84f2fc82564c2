"""Find a table whose columns may have any names, by the shape of its rows."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..errors import InputError
from ._layout import Layout
from ._numbers import decimal_mark, number_in, text_of
from ._rows import delimiter_of, split_lines

NOTE = re.compile(r'"?[#!^`]')  # Comments, and GEO's lines about a series or a platform.


def _is_units(row: list[str], below: list[str]) -> bool:
    """Tell whether a row is a second header, with words wherever the row below has numbers."""
    above = [cell for cell, under in zip(row[1:], below[1:], strict=False) if under[:1].isdigit()]
    is_repeated = len(set(above)) <= len(above) / 2 and all(text_of(cell) for cell in above)
    has_digits = any(map(str.isdigit, "".join([row[0], *above])))  # As a patient's id has.
    return len(above) > 1 and (is_repeated or not row[0]) and not has_digits


def _has_numbers(row: list[str]) -> bool:
    return any(number_in(cell) is not None for cell in row)


def _first_rows(path: Path, lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Give some rows that are not notes, and the number of lines up to the end of each."""
    rows, ends, n_read, effort = [], [], 0, 0

    def counted() -> Iterator[str]:
        nonlocal n_read
        for line in lines:
            n_read += 1
            if not NOTE.match(line):
                yield line

    for row in split_lines(path, counted(), delimiter):
        rows.append(row)
        ends.append(n_read)
        if (effort := effort + min(max(len(row), 100), 400)) >= 4800:  # 48 short rows, or 12 long ones.
            break
    return rows, ends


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


def find_table(path: Path, lines: list[str]) -> tuple[Layout, list[str], list[str]]:
    """Give the layout, the first row of data, and the lines below the header."""
    plain = list(islice((line for line in lines if not NOTE.match(line) and not line.isspace()), 200))
    delimiter = delimiter_of(plain)
    if (
        sum(delimiter in line for line in plain) < len(plain) / 2
        and len({len(line.split()) for line in plain[1:]}) == 1
    ):
        delimiter, lines = " ", [line.strip() + "\n" for line in lines]  # As R's write.table has it.
    rows, ends = _first_rows(path, lines, delimiter)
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
    if (
        body
        and Counter(map(len, body)).most_common(1)[0][0] == len(header) + 1
        and any(row[-1] for row in body)
    ):
        header = ["", *header]  # R writes no header over row names.
    if not body:
        raise InputError(f"{path} has a header and no rows.")
    below = lines[n_above:]

    def spread_rows() -> list[list[str]]:
        some = below[:: 1 + len(below) // min(500, 1 + 50_000 // len(header))]
        marked = (line for line in some if "." in line or ("," if delimiter != "," else '"') in line)
        return [
            row for line in marked if not NOTE.match(line) for row in split_lines(path, [line], delimiter)
        ]

    layout = Layout(
        path, delimiter, header, lines[:n_above], True, decimal_mark(body, spread_rows, delimiter)
    )
    first = next((row for row in body if any(row[1:])), body[0])
    return layout, first + [""] * (len(header) - len(first)), below
