"""Build long tables in which a cell that cannot be estimated has a reason, and print them."""

import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.slots import naming

from .._curves import Z

type Row = dict[str, Any]

POOLED = "(pooled)"
FDR = 0.05
MAX_LINES = 60
MAX_NOTES = 8
_TEXT: Any = pd.api.types.pandas_dtype("str")


def check_result(result: object, kind: Any, tool: str) -> None:
    if not isinstance(result, kind):
        raise InputError(f"Give the result of {tool}, not a {type(result).__name__}.")


def long_table(rows: Sequence[Row], columns: str) -> pd.DataFrame:
    """A row that holds arrays stands for as many rows as they are long."""
    sizes = [next((len(cell) for cell in row.values() if isinstance(cell, np.ndarray)), 1) for row in rows]
    table: dict[str, Any] = {}
    source = np.repeat(np.arange(len(rows)), sizes)
    for name in columns.split():
        cells = [row.get(name, "" if name == "reason" else np.nan) for row in rows]
        if np.ndarray in (kinds := set(map(type, cells))):
            table[name] = np.concatenate(list(map(np.full, sizes, cells, strict=True)))
        elif cells and kinds <= {int, float, np.int64, np.float64}:  # Inferring a type takes pandas longer.
            table[name] = np.array(cells)[source]
        else:
            own = pd.array(cells, _TEXT) if kinds == {str} else pd.Series(cells).array
            table[name] = own if set(sizes) <= {1} else own.take(source)
    return pd.DataFrame(table, copy=False)


@contextmanager
def explained(rows: list[Row], **known: Any) -> Iterator[Row]:
    """Add a row to be filled. If an `InputError` stops that, it becomes the row's reason."""
    rows.append(known)
    try:
        yield known
    except InputError as error:
        known["reason"] = str(error)


class Setbacks:
    """Lets the other cohorts go on when one fails."""

    def __init__(self) -> None:
        self._errors: dict[str, InputError] = {}

    @contextmanager
    def of(self, row: Row) -> Iterator[None]:
        """Note an `InputError`, under the row's cohort, and make it the row's reason."""
        try:
            with naming(row["cohort"]):
                yield
        except InputError as error:
            row["reason"] = str(error.__cause__)
            self._errors.setdefault(str(error), error)

    def settle(self, *, is_fatal: bool) -> None:
        if not self._errors:
            return
        listing = "\n".join(_few(list(self._errors)))
        if is_fatal:
            first = next(iter(self._errors.values()))
            raise type(first)(listing) from first
        warnings.warn(f"Some results are missing, and marked so.\n{listing}", OncoverseWarning, stacklevel=3)


def wald(log_ratio: Any, variance: Any) -> Row:
    """The cells that report a hazard ratio."""
    se = np.sqrt(variance)
    with np.errstate(over="ignore"):
        ratio, low, high = np.exp([log_ratio, log_ratio - Z * se, log_ratio + Z * se])
    cells = {"log_hazard_ratio": log_ratio, "se": se, "hazard_ratio": ratio, "ci_low": low, "ci_high": high}
    return cells | {"pvalue": 2 * ndtr(-np.abs(log_ratio) / se)}


def number(value: float, digits: int = 3) -> str:
    if pd.isna(value):
        return "n/a"
    if value and not 10.0**-digits <= abs(value) < 1e6:
        return f"{value:.1e}"
    return f"{value:,.{digits if abs(value) < 100 else 0}f}"


def p_text(pvalue: float) -> str:
    return "<1e-300" if pvalue < 1e-300 else number(pvalue)


def stated(letter: str, value: float) -> str:
    text = p_text(value)
    return f"{letter} {'= ' * (text[0] != '<')}{text}"


def with_limits(table: pd.DataFrame, column: str, digits: int = 3, limits: str = "ci") -> list[str]:
    """Write each row as "0.712 (0.655 to 0.763)"."""
    texts = []
    for cells in table[[column, f"{limits}_low", f"{limits}_high"]].to_numpy(float):
        value, low, high = (number(cell, digits) for cell in cells)
        texts.append(value if np.isnan(cells[1:]).all() else f"{value} ({low} to {high})")
    return texts


def section(title: str, table: pd.DataFrame, keys: Iterable[str], **columns: Iterable[str]) -> list[str]:
    """Print the `keys` of a table beside `columns` of text. A role that no one could check is left out."""
    if table.empty:
        return []
    shown = table[[key for key in keys if key != "role" or (table.role != "unchecked").any()]]
    shown = shown.assign(**{name: list(texts) for name, texts in columns.items()})
    return [
        "",
        title,
        shown.to_string(index=False, max_rows=MAX_LINES, na_rep="", float_format="{:.6g}".format),
    ]


def closing(result: Any, *remarks: str) -> list[str]:
    """List why cells of a result's tables are missing, and the tables' names."""
    tables = {field.name: getattr(result, field.name) for field in fields(result)}
    tables = {name: table for name, table in tables.items() if isinstance(table, pd.DataFrame)}
    notes = [
        f"In {cohort!r}: {reason}"
        for name, table in tables.items()
        if name != "dropped" and {"cohort", "reason"} <= set(table)
        for cohort, reason in table.loc[table.reason != "", ["cohort", "reason"]].itertuples(index=False)
    ]
    if len(dropped := tables.get("dropped", ())):
        notes.insert(0, f"Rows of the input that were dropped: {len(dropped):,}.")
    lines = [*filter(None, remarks), *_few(list(dict.fromkeys(notes))), f"Tables: {', '.join(tables)}."]
    return ["", *(textwrap.fill(line, 110, subsequent_indent="  ") for line in lines)]


def _few(lines: list[str]) -> list[str]:
    return lines[:MAX_NOTES] + [f"And {len(lines) - MAX_NOTES:,} more."] * (len(lines) > MAX_NOTES)
