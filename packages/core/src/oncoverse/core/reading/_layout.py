"""Find a table from the start of its file: by the names in its header, or by its rows if it has none."""

import csv
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mode

from ..errors import InputError
from ._files import check_packing, local_file, naming_damage, stream_lines
from ._rows import DELIMITERS, PADDING, is_filler, with_row_names

type IsHeader = Callable[[list[str]], bool]

MAX_COLUMNS = 200_000
MAX_HEAD_LINES, MAX_HEAD_BYTES = 10**6, 2**27  # A VCF has a line for each contig.
_HEAD_ROWS, _PROBED_ROWS = 100, 5
_NUMBER = re.compile(r"[-+]?\d[\d.,' \xa0\u202f]*([eE][-+]?\d+)?")
_CHROM = re.compile(r"(?i)(chr)?(\d+|X|Y)")


class NoHeaderError(InputError):
    """No line near the top of the file is the header that was looked for."""


def split(line: str, delimiter: str) -> list[str]:
    """Quotes count only in CSV: in a tab-separated file a stray one would swallow the rows after it."""
    line = line.rstrip("\r\n").removeprefix("\ufeff")
    if delimiter == " ":
        fields = line.split(maxsplit=MAX_COLUMNS)
    elif delimiter == "\t" or '"' not in line:
        fields = line.split(delimiter, MAX_COLUMNS)
    else:
        fields = next(csv.reader([line], delimiter=delimiter))
    return [field.strip(PADDING) for field in fields]


@dataclass(frozen=True)
class Layout:
    path: Path
    delimiter: str
    names: list[str]
    above: list[str]  # The lines before the first row, with any header.
    has_header: bool
    mark: str | None = None  # The decimal mark, where one is told for the whole table.

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise InputError(f"{self.path} has over {MAX_COLUMNS:,} columns, the limit.")

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Give each row's line number and fields. This is slow, and is for messages."""
        lines = islice(stream_lines(self.path), len(self.above), None)
        with naming_damage(self.path):
            if self.delimiter in "\t ":
                for number, line in enumerate(lines, len(self.above) + 1):
                    yield number, split(line, self.delimiter)
            else:
                reader = csv.reader(lines, delimiter=self.delimiter)
                for fields in reader:
                    yield len(self.above) + reader.line_num, fields

    def line_of(self, row: int) -> int:
        whole = (line for line, fields in self.records() if len(fields) == len(self.names) and fields != [""])
        return next(islice(whole, row, None))


def _head(path: Path) -> tuple[list[str], dict[int, str]]:
    """Give the first lines, and by their place those that are rows."""
    lines, rows, size = [], {}, 0
    for place, line in enumerate(stream_lines(path)):
        lines.append(line)
        if (size := size + len(line)) > MAX_HEAD_BYTES or place == MAX_HEAD_LINES:
            raise InputError(
                f"{path} has under {_HEAD_ROWS} rows in its first {MAX_HEAD_LINES:,} lines or "
                f"{MAX_HEAD_BYTES >> 20} MB, the limit. Remove its comments and empty lines."
            )
        if not is_filler(line):
            rows[place] = line
            if len(rows) == _HEAD_ROWS:
                break
    return lines, rows


def _with_header(path: Path, head: list[str], rows: dict[int, str], is_header: IsHeader) -> Layout | None:
    worded = [at for at, line in enumerate(head) if line[:2] != "##" and line.strip(DELIMITERS + "\r\n")]
    n_above = bisect_left(worded, min(rows, default=len(head)))
    # Of the comments, only those just above the rows can be the header.
    for place in worded[max(n_above - _HEAD_ROWS, 0) : n_above + 1000]:
        line = head[place]
        for mark in [mark for mark in DELIMITERS if mark in line] or "\t":
            if not (names := split(line.lstrip("\ufeff# "), mark)) or not is_header(names):
                continue
            later = [row for at, row in rows.items() if at > place][:_PROBED_ROWS]
            below = [split(row, mark) for row in later]
            width, is_comment = len(below[0] if below else names), place not in rows
            is_doubtful = mark == " " or is_comment or not any(mark in row for row in head[place + 1 :])
            if (is_doubtful and width != len(names)) or (mark == " " and later and "\t" in later[0]):
                continue  # Prose that happens to name the columns.
            if is_comment and below and not _is_data(below[0]) and is_header(below[0]):
                continue  # cBioPortal describes the columns in comments above their names.
            names = with_row_names(names, below)
            return Layout(path, mark, names + [""] * (width == len(names) + 1), head[: place + 1], True)
    return None


def _is_data(fields: list[str]) -> bool:
    """A malformed first row must not pass for a header."""
    return any(map(_NUMBER.fullmatch, fields[1:])) or bool(_CHROM.fullmatch(fields[0]))


def _without_header(path: Path, head: list[str], rows: dict[int, str]) -> Layout:
    for mark in DELIMITERS:
        fields = {place: split(line, mark) for place, line in rows.items() if mark in line}
        data = [place for place, row in fields.items() if _is_data(row)]
        if data and 2 * len(data) >= sum(place >= data[0] for place in rows):
            width = mode(len(fields[place]) for place in data)
            return Layout(path, mark, list(map(str, range(width))), head[: data[0]], has_header=False)
    first = next(iter(rows), len(head))
    mark = next((mark for mark in "\t;," if rows and mark in rows[first]), "\t")
    width = len(split(rows[first], mark)) if rows else 0
    return Layout(path, mark, list(map(str, range(width))), head[:first], has_header=False)


def find_layout(path: object, is_header: IsHeader | None, what: str) -> Layout:
    """`is_header` recognises the header's fields, from which a leading `#` is gone.

    With None, lines are skipped up to the first with a chromosome or a later number in it, and columns are
    named "0", "1" and so on. `what` names the file in messages, as in "a BED file".
    """
    file = local_file(path, what)
    with naming_damage(file):
        check_packing(file)
        head, rows = _head(file)
        if is_header is None:
            return _without_header(file, head, rows)
        if layout := _with_header(file, head, rows, is_header):
            return layout
    first = next(iter(rows.values()), "").strip()
    seen = f"Its first row is {first[:200]!r}" if first else "It is empty"
    raise NoHeaderError(f"{path} lacks the header of {what}. {seen}.")
