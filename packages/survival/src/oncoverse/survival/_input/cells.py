"""Read a table's columns, by their names and as numbers."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.reading import GROUPED, numbers_in, plain_name
from oncoverse.core.reading import number_in as number_in
from oncoverse.core.reading import text_of as text_of

from .._outcome import Floats

squeezed = plain_name
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")


def words(name: object) -> list[str]:
    """Split a name such as `OS.time` or `daysToDeath` into lower-case words."""
    return [word.lower() for word in _WORD.findall(str(name))]


def shown(values: Iterable[object], most: int = 6) -> str:
    """List a few values for a message."""
    texts = [repr(str(value)[:60]) for value in values]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def distinct(column: pd.Series | NDArray) -> tuple[NDArray[np.intp], list[str]]:
    """Give each cell's place among the column's distinct texts, or -1 where it is missing."""
    values: Any = column.array if isinstance(column, pd.Series) else column
    if isinstance(values, pd.Categorical):  # As below, without building the categories anew.
        codes, used = pd.factorize(values.codes)
        labels = [*values.categories.tolist(), None]
        values = [labels[code] for code in used]
    else:
        try:
            codes, values = pd.factorize(values)
        except TypeError:  # Lists in cells.
            codes, values = pd.factorize(column.astype(str))
    texts = list(map(text_of, values))
    places = {text: at for at, text in enumerate(filter(None, dict.fromkeys(texts)))}
    return np.array([*(places.get(text or "", -1) for text in texts), -1])[codes], list(places)


def is_missing(column: pd.Series) -> NDArray[np.bool_]:
    if column.dtype.kind in "fiub":
        return ~np.isfinite(column.to_numpy(float, na_value=np.nan))
    return distinct(column)[0] < 0


def try_numbers(column: pd.Series | NDArray) -> tuple[Floats, list[str]]:
    """Give the numbers, with NaN for any other cell, and the texts that are neither numbers nor missing."""
    if column.dtype.kind in "fiub":
        return pd.Series(column).to_numpy(float, na_value=np.nan), []
    codes, texts = distinct(column)
    found = numbers_in(texts)
    others = [text for text, one in zip(texts, found, strict=True) if one is None and text.lower() != "none"]
    return np.array([*found, None], dtype=float)[codes], others


def not_numbers(name: object, others: Sequence[str]) -> InputError:
    remedy = "Correct such cells, or leave them empty."
    if GROUPED.fullmatch(others[0]):
        remedy = "A comma there could mark decimals or thousands: write 1.234 or 1234."
    return InputError(f"{str(name)!r} should hold numbers, but holds {shown(others)}. {remedy}")


def numbers(column: pd.Series) -> Floats:
    values, others = try_numbers(column)
    if others:
        raise not_numbers(column.name, others)
    return values


def column_of(table: pd.DataFrame, key: Any, role: str, likely: Sequence[object] = ()) -> pd.Series:
    """Give one column, or an error that names the `likely` ones and those spelled nearly so."""
    if not pd.api.types.is_hashable(key):
        raise InputError(f"Give one column as {role}, not {key!r}.")
    if key in table.columns:
        if isinstance(column := table[key], pd.DataFrame):
            raise InputError(f"{column.shape[1]} columns are named {key!r}. Keep one, or rename the others.")
        return column
    spelled = {squeezed(name): name for name in table.columns}
    near = [spelled[name] for name in difflib.get_close_matches(squeezed(key), spelled, cutoff=0.8)]
    if candidates := list(dict.fromkeys([*likely, *near])):
        hint = f"Did you mean {shown(candidates, 8)}?"
    else:
        hint = f"The columns are {shown(table.columns, 20)}." if table.shape[1] else "There are no columns."
    raise InputError(f"There is no column {key!r} for {role}. {hint}")
