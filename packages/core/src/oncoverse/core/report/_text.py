"""Values, tables and lists of names as plain text. The template escapes it."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

FDR = 0.05
MAX_COLUMNS = 16
MAX_CHARACTERS = 300
_FOLDERS = re.compile(r"^(?:~?/|\.\.?(?=[\\/])|[A-Za-z]:[\\/]|\\\\).*[\\/](?=.)", re.DOTALL)


def count(n: Any, noun: str) -> str:
    return f"{int(n):,} {noun}{'s' * (int(n) != 1)}"


def share(n: Any, total: Any) -> str:
    return f"{int(n):,} ({n / max(total, 1):.1%})"


def passing(table: pd.DataFrame, column: str) -> str:
    """Say how many of a table's tests are hits, and name the best by `column`."""
    hits = table[table.qvalue < FDR].sort_values("pvalue", kind="stable")[column]
    named = f", led by {few(hits.unique()[:3])}" if len(hits) else ""
    return f"{len(hits):,} of {count(table.pvalue.count(), 'test')} passed an FDR of {FDR:.0%}{named}."


def few(names: Iterable[object], most: int = 5) -> str:
    listed = list(names)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(as_text, listed[:most])) + rest


def as_text(value: Any) -> str:
    """A path keeps only its last part, as the folders may name the user."""
    if isinstance(value, Mapping):
        return few((f"{name}: {as_text(one)}" for name, one in value.items()), 12)
    if pd.api.types.is_list_like(value):
        return few(value, 12)
    if pd.isna(value):
        return "\N{EN DASH}"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        is_whole = abs(number := float(value)) >= 100 or number.is_integer()
        return f"{number:,.0f}" if is_whole and abs(number) < 1e15 else f"{number:#.3g}"
    text = _FOLDERS.sub("", os.fspath(value) if isinstance(value, os.PathLike) else str(value))
    return text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]}…"


@dataclass(frozen=True)
class Table:
    caption: str
    columns: list[str]
    is_numeric: list[bool]
    rows: list[list[str]]
    cut: str

    @classmethod
    def of(cls, caption: str, table: pd.DataFrame, max_rows: int) -> Table:
        shown = table.iloc[:max_rows]
        shown = shown.loc[
            :, [(column.notna() & column.astype(str).ne("")).any() for _, column in shown.items()]
        ]
        sizes = (("rows", max_rows, len(table)), ("columns", MAX_COLUMNS, shown.shape[1]))
        cut = " and ".join(f"{most:,} of {n:,} {what}" for what, most, n in sizes if n > most)
        shown = shown.iloc[:, :MAX_COLUMNS]
        return cls(
            caption,
            list(map(as_text, shown.columns)),
            [kind.kind in "iuf" for kind in shown.dtypes],
            [list(map(as_text, row)) for row in shown.itertuples(index=False)],
            cut and f"The first {cut}.",
        )
