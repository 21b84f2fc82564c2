"""Split lines into fields, and tell rows from what stands among them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, filterfalse, islice
from pathlib import Path

from ..errors import InputError
from ._files import read_lines

DELIMITERS = "\t;,| "
# With the lines that a genome browser takes. pyarrow reads this pattern too.
COMMENT = r"\s*(#|(track|browser)( +\w+=| +(position|hide|pack|full|dense|squish)\b|\s*$))"
_COMMENT = re.compile(COMMENT)
PADDING = ' \t"\ufeff\xa0'
MAX_TITLE_ROWS = 20
MAX_PADDED_CELLS = 10**7


def plain_name(name: object) -> str:
    """The spelling that `Start_Position`, `start position` and `#StartPosition` share."""
    return "".join(filter(str.isalnum, str(name).lower()))


def is_filler(line: str) -> bool:
    return not line.strip(DELIMITERS + PADDING + "\r\n") or bool(_COMMENT.match(line.lstrip(PADDING)))


def delimiter_of(lines: Sequence[str]) -> str:
    """A bar is also part of names such as `TP53|7157`, so it counts only where it makes most lines rows."""
    counts = {mark: sum(mark in line for line in lines) for mark in "\t;,|"}
    if counts["|"] < 0.75 * len(lines) or 2 * max(counts["\t"], counts[";"]) > len(lines):
        del counts["|"]
    return max(counts, key=counts.__getitem__)


def _records(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise InputError(f"{path} is not CSV or TSV: {error}. Check its quotation marks.") from None


def split_lines(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Give the fields of each row that is not empty. `path` is for the message."""
    return filter(any, (list(map(str.strip, record)) for record in _records(path, lines, delimiter)))


def read_rows(path: Path, max_bytes: int) -> list[list[str]]:
    """Give each row's fields, without comments and empty rows. The file may be gzipped."""
    lines = [line for line in read_lines(path, max_bytes) if not line.startswith("#")]
    delimiter = delimiter_of(list(islice(filterfalse(str.isspace, lines), 1000)))
    rows = list(split_lines(path, lines, delimiter))
    if any(line.count('"') % 2 for line in lines):
        check_quotes(path, lines, delimiter, max(map(len, rows[:MAX_TITLE_ROWS]), default=1))
    return rows


def check_quotes(path: Path, lines: Iterable[str], delimiter: str, width: int) -> None:
    """A stray quotation mark makes one cell of the rows after it."""
    end = "\n\0"  # A cell that is still open at the end takes this in.
    for cell in chain.from_iterable(_records(path, chain(lines, end), delimiter)):
        if cell.endswith(end) or 0 < (width - 1) * cell.count("\n") <= cell.count(delimiter):
            raise InputError(f"In {path}, the quotation mark before {cell[:40]!r} is not closed.")


def with_row_names(header: list[str], rows: Sequence[list[str]]) -> list[str]:
    """R writes no header over its row names. Rows that only end in a delimiter have none."""
    longer = [row[-1] for row in rows if len(row) == len(header) + 1]
    return ["", *header] if 2 * len(longer) > len(rows) and any(longer) else header


def check_padding(n_rows: int, width: int, n_written: int) -> None:
    """Short rows under a long header would take memory that the file's size does not show."""
    if n_rows * width > n_written + MAX_PADDED_CELLS:
        raise InputError(
            f"The table has {n_rows:,} rows that stop far short of its {width:,} columns: the limit is "
            f"{MAX_PADDED_CELLS:,} cells left out. Check its header."
        )


def under_header(
    rows: list[list[str]], is_header: Callable[[list[str]], object]
) -> tuple[list[str], list[list[str]]] | None:
    """Find the header below any title, by its plain names. Give those, and rows at least as wide."""
    for place, header in enumerate(rows[:MAX_TITLE_ROWS]):
        if is_header(names := list(map(plain_name, header))):
            body = [row for row in rows[place + 1 :] if row != header]
            names = with_row_names(names, body)
            check_padding(len(body), len(names), sum(map(len, body)))
            return names, [row + [""] * (len(names) - len(row)) for row in body]
    return None
