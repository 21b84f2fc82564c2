"""Turn clinical columns into numbers, the same way in training and afterwards."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError

from ._input.cells import column_of, distinct, not_numbers, number_in, numbers, shown, try_numbers, words
from ._outcome import Floats

MAX_LEVELS = 50
FEW_CODES = 10  # More distinct numbers than these are a measurement, however they are stored.
RARE = 0.03  # A level with a smaller share of the patients makes a poor reference.

_SAME = {"true": "yes", "y": "yes", "false": "no", "n": "no", "pos": "positive", "neg": "negative"}
_SEXES = {"f": "female", "m": "male", "woman": "female", "man": "male"}
_PREFIX = re.compile(r"^(stage|grade)[ _]*(?=.)")
_ROMAN = re.compile(r"(iv|i{1,3})(?=[a-c]?\d?\b)")
_NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
# Words in their natural order. Any other comes after these, by the alphabet.
_ORDER = (
    *("no", "none", "never", "negative", "absent", "normal", "wt", "wild", "wildtype", "control", "early"),
    *("low", "well", "former", "ex", "intermediate", "medium", "moderate", "moderately", "high", "poor"),
)


@dataclass(frozen=True)
class Covariate:
    """A number, or a category whose first level is the reference. `typical` is the mean of each term."""

    name: str
    levels: list[str]
    typical: list[float]
    low: float = 0.0
    high: float = 1.0

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}: {level}" for level in self.levels[1:]] if self.levels else [self.name]


def _key(name: str, text: str) -> str:
    """What the spellings of one level share, such as "STAGE II" and "II", or "M" and "Male"."""
    key = _PREFIX.sub("", text.casefold())
    if (number := number_in(key)) is not None:
        return f"{number:.15g}"
    return (_SEXES if {"sex", "gender"} & set(words(name)) else _SAME).get(key, key)


def _natural(key: str) -> tuple[int, list[str | int]]:
    first = next(iter(words(key)), "")
    if roman := _ROMAN.match(key):
        key = _NUMERALS[roman[1]] + key[roman.end() :]
    parts = [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", key))]
    return _ORDER.index(first) if first in _ORDER else len(_ORDER), parts


def _is_number(column: pd.Series, values: Floats, others: list[str]) -> bool:
    found = np.unique(values[np.isfinite(values)])
    if isinstance(column.dtype, pd.CategoricalDtype) and (column.dtype.ordered or len(found) <= FEW_CODES):
        return False
    if column.dtype.kind == "b" or not len(found):
        return False
    if others and len(found) > FEW_CODES:
        raise not_numbers(column.name, others)
    # Stages 1, 2 and 3a are one coding, and so are 0, I and II.
    if found.any() and not all(text[0].isdigit() for text in others):
        raise InputError(
            f"{column.name!r} mixes numbers ({shown(f'{one:g}' for one in found)}) and text "
            f"({shown(others)}), as when cohorts code it differently. Recode it one way; if each value is a "
            "level of its own, use .astype('category')."
        )
    return not others


def _category(name: str, column: pd.Series) -> Covariate:
    codes, texts = distinct(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    spelled: dict[str, str] = {}
    n_patients: Counter[str] = Counter()
    for at in sorted(range(len(texts)), key=lambda at: (-counts[at], texts[at])):
        spelled.setdefault(key := _key(name, texts[at]), texts[at])
        n_patients[key] += int(counts[at])
    if len(spelled) > MAX_LEVELS:
        raise InputError(
            f"The covariate {name!r} has {len(spelled):,} levels ({shown(spelled.values(), 3)}), and the "
            f"limit is {MAX_LEVELS}. Merge levels, or leave it out."
        )
    dtype = column.dtype
    # pandas sorts the categories unless someone chose their order.
    if isinstance(dtype, pd.CategoricalDtype) and (
        dtype.ordered or not dtype.categories.is_monotonic_increasing
    ):
        chosen = dict.fromkeys(_key(name, text) for text in distinct(dtype.categories.to_numpy())[1])
        order = [key for key in chosen if key in spelled]
    else:
        order = sorted(spelled, key=_natural)
        if n_patients[order[0]] < RARE * counts.sum():
            order.sort(key=n_patients.most_common(1)[0][0].__ne__)
    shares = [n_patients[key] / n_patients.total() for key in order[1:]]
    return Covariate(name, [spelled[key] for key in order], shares)


def describe_column(name: str, column: pd.Series) -> Covariate:
    if column.dtype.kind in "mM":
        raise InputError(f"The covariate {name!r} holds dates or durations. Turn it into a number.")
    values, others = try_numbers(column)
    known = values[np.isfinite(values)]
    if not len(known) and not others:
        raise InputError(
            f"The covariate {name!r} has no values. Check its name in each cohort, or leave it out."
        )
    if _is_number(column, values, others):
        covariate = Covariate(name, [], [float(known.mean())], float(known.min()), float(known.max()))
    else:
        covariate = _category(name, column)
    if len(covariate.levels) == 1 or covariate.low == covariate.high:
        value = covariate.levels[0] if covariate.levels else covariate.low
        raise InputError(f"The covariate {name!r} is constant: every patient has {value!r}. Leave it out.")
    return covariate


def describe(table: pd.DataFrame, names: Sequence[str]) -> list[Covariate]:
    """Learn each column's coding. `dataclasses.asdict` of a result is JSON."""
    return [describe_column(name, column_of(table, name, "a covariate")) for name in names]


def terms_of(column: pd.Series, covariate: Covariate) -> Floats:
    if not covariate.levels:
        values = numbers(column)
        return np.where(np.isfinite(values), values, np.nan)[:, None]
    places = {_key(covariate.name, level): at for at, level in enumerate(covariate.levels)}
    if places.keys() == {"no", "yes"}:
        places |= {"0": places["no"], "1": places["yes"]}
    codes, texts = distinct(column)
    found = [places.get(_key(covariate.name, text), -1) for text in texts]
    if unknown := [text for text, place in zip(texts, found, strict=True) if place < 0]:
        raise InputError(
            f"{covariate.name!r} holds {shown(unknown)}, but the model knows only "
            f"{shown(covariate.levels, 20)}. Recode those cells as one of these, or leave them empty."
        )
    terms = np.eye(len(covariate.levels))[found, 1:]
    return np.vstack([terms, np.full(terms.shape[1], np.nan)])[codes]


def encode(table: pd.DataFrame, covariates: Sequence[Covariate]) -> Floats:
    """Give patients by terms, with NaN where a value is missing. An unknown level is an `InputError`."""
    terms = (terms_of(column_of(table, one.name, "a covariate"), one) for one in covariates)
    return np.hstack([np.empty((len(table), 0)), *terms])
