"""Read cells as numbers: missing markers, decimal commas and thousands marks."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

import numpy as np

SWAP = str.maketrans(",.", ".,")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # The mark may be for decimals or for thousands.
_POINTED = re.compile(rf"[-+]?\d*\.\d+([eE][-+]?\d+)?|{GROUPED.pattern}")
_SPACER = re.compile("[ '\u2019\xa0\u202f]")
_SPACED = re.compile(rf"[-+]?[1-9]\d{{0,2}}({_SPACER.pattern}\d{{3}})+([.,]\d+)?")
_MISSING = re.compile(
    r"[-\u2013\u2014.?'*/]*|#?n[/.]?a\.?|<na>|na[nt]|null|missing|unknown|unk|#(value!|div/0!|num!|nv)"
    r"|not[ _](available|applicable|reported|evaluated|known|collected|recorded)"
    r"|\[(not .*|unknown|discrepancy|pending|completed)\]"
)
_MISSING_STARTS = "-\u2013\u2014.?'*/#<[mnuMNU"


def text_of(value: object) -> str | None:
    """Give a cell without stray spaces, a whole number without its `.0`, and None for a missing marker."""
    if type(value) is str:
        is_bare = " " not in value and value.isprintable()
        if is_bare and (value[:1] not in _MISSING_STARTS or value[-1:].isdigit()):
            return value
    elif isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = " ".join(str(value).split())
    return None if value is None or _MISSING.fullmatch(text.lower()) else text


def number_in(text: str | None) -> float | None:
    """Give NaN for a missing cell, and None for one that is not a plain number."""
    if text is None:
        return math.nan
    try:
        return None if "_" in text else float(text.replace("\u2212", "-"))
    except ValueError:
        return None


def _bare(cell: str) -> str:
    cell = cell.replace("\u2212", "-")
    return _SPACER.sub("", cell) if _SPACED.fullmatch(cell) else cell


def _mark_shown(cell: str) -> str | None:
    if _EITHER.fullmatch(cell):
        return None
    return "." if _POINTED.fullmatch(cell) else "," if _POINTED.fullmatch(cell.translate(SWAP)) else None


def _marks_shown(cells: Iterable[str]) -> Counter[str]:
    return Counter(filter(None, (_mark_shown(_bare(cell)) for cell in cells if "," in cell or "." in cell)))


def marked_number(cell: str, mark: str | None) -> float | None:
    """Read a cell by the decimal `mark`. Without one, 1.234 has a decimal point and 1,234 is no number."""
    if mark != "," and (plain := number_in(cell)) is not None:
        return plain
    cell = _bare(cell).translate(SWAP) if mark == "," else _bare(cell)
    return number_in(text_of(cell.replace(",", "") if mark and GROUPED.fullmatch(cell) else cell))


def numbers_in(cells: Sequence[str]) -> list[float | None]:
    """Read one column. A cell such as 1,234 follows the others, and is no number unless they agree."""
    found = list(map(number_in, cells))
    if None not in found:
        return found
    marks = list(_marks_shown(cells) or {"." for cell in cells if "." in cell and _EITHER.fullmatch(cell)})
    usual = marks[0] if len(marks) == 1 else None
    return [marked_number(cell, _mark_shown(_bare(cell)) or usual) for cell in cells]


def _marks_thousands(rows: list[list[str]], mark: str) -> bool:
    """Tell whether a column has both 987 and 1,234, which are then whole numbers."""
    return any(
        any(mark in cell and _EITHER.fullmatch(cell) for cell in column)
        and max(len(cell) * cell.isdigit() for cell in column) == 3
        for column in zip_longest(*rows, fillvalue="")
    )


def decimal_mark(rows: list[list[str]], more: Callable[[], list[list[str]]], delimiter: str) -> str | None:
    """Tell a table's decimal mark from some rows or, if they do not show it, from `more`.

    None if its numbers, such as 1,234, do not show it either.
    """
    for sample in (list, more):
        rows = [row[:200] + row[200:][-200:] for row in rows + sample()]
        cells = [
            cell for row in rows for cell in row if ("." in cell or "," in cell) and not cell[0].isalpha()
        ]
        may_show_comma = "," in (text := " ".join(cells)) or re.search(r"\.\d{3}\.", text)
        if not may_show_comma and any(_mark_shown(_bare(cell)) for cell in cells if "." in cell):
            return "."  # The usual case, which needs no count.
        if shown := _marks_shown(cells):
            if shown["."] >= shown[","]:
                return "."
            # Lists such as "1,2" must not make thousands of another column's 12.345.
            return "," if delimiter == ";" or not shown["."] else None
    if not cells:
        return None
    doubtful = {cell[-4] for cell in cells if _EITHER.fullmatch(cell)}
    if _marks_thousands(rows, ","):
        return "."
    if delimiter == ";" and ("," in doubtful or _marks_thousands(rows, ".")):
        return ","
    return "." if "." in doubtful else None
