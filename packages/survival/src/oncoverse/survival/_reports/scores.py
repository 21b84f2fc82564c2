"""Read what is to be evaluated: models, their predictions, and clinical columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError

from .._cohorts import for_cohort
from .._fingerprints import has_training_totals
from .._input.cells import column_of, distinct, is_missing, shown, try_numbers
from .._model import GROUPS, Model
from .._outcome import Floats
from .beside import beside, seen_in
from .followed import Followed

MAX_SCORES = 500
_STAGE = re.compile(r"(?:stage|grade|[gtnm])?[ _]?([0-4]|iv|i{1,3})([a-c]\d?)?")
_RANKS = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "low": 1, "intermediate": 2, "medium": 2, "high": 3}
_RANKS |= {"no": 1, "false": 1, "negative": 1, "yes": 2, "true": 2, "positive": 2}


@dataclass(frozen=True)
class Score:
    """An entry for each of a cohort's patients. `is_high` is 1 in the high-risk group and 0 in the low."""

    values: Floats
    is_high: Floats | None
    seen: NDArray[np.bool_] | None
    support: float
    model: Model | None = None


def named_scores(scores: Any) -> dict[str, Model | str]:
    if isinstance(scores, Mapping):
        sources = {str(label): source for label, source in scores.items()}
    else:
        given = list(scores) if isinstance(scores, list | tuple | pd.Index) else [scores]
        models = [place for place, source in enumerate(given) if not isinstance(source, str)]
        labels = {place: f"model {count}" if models[1:] else "model" for count, place in enumerate(models, 1)}
        sources = {labels.get(place, source): source for place, source in enumerate(given)}
    if not 0 < len(sources) <= MAX_SCORES:
        raise InputError(f"Give from 1 to {MAX_SCORES} scores, not {len(sources):,}.")
    for source in sources.values():
        if not isinstance(source, Model | str):
            raise InputError(
                f"A score is a Model or the name of a column, not a {type(source).__name__}. "
                "Put values of your own in a column first."
            )
    return sources


def read_score(source: Model | str, cohort: Followed, **options: Any) -> Score:
    """`options` are those of `Model.assess`."""
    cohort.check([source] if isinstance(source, str) else [])
    if isinstance(source, str):
        return column_score(cohort.clinical, source)
    own = {name: for_cohort(option, cohort.name) for name, option in options.items()}
    found, rows = source.assess(cohort.data, **own).of_patients(), cohort.rows
    seen = found.in_training[rows] | has_training_totals(cohort.outcome, source.cohorts)
    return Score(found.score[rows], high_of(found.group)[rows], seen, np.median(found.support[rows]), source)


def column_score(table: pd.DataFrame, name: str) -> Score:
    group, support = beside(table, name, "group"), beside(table, name, "support")
    return Score(
        as_numbers(column_of(table, name, "the score")),
        high_of(group) if group is not None and group.dropna().isin(GROUPS).all() else None,
        seen_in(table, name),
        np.nan if support is None else pd.to_numeric(support, errors="coerce").median(),
    )


def high_of(group: Any) -> Floats:
    return np.where(pd.isna(group), np.nan, pd.Series(group).isin(GROUPS[-1:]))


def as_numbers(column: pd.Series) -> Floats:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return np.where(is_missing(column), np.nan, column.cat.codes)
    values, others = try_numbers(column)
    if not others:
        return np.where(np.isfinite(values), values, np.nan)
    codes, texts = distinct(column)
    if any(_rank(text) is None for text in texts):
        raise InputError(
            f"{column.name!r} holds {shown(others)}, in no known order. Make it numbers or an ordered "
            "pandas.Categorical, from the lowest risk to the highest, or test it with tl.cox."
        )
    ranks = list(filter(None, map(_rank, texts)))
    return np.append(list(map(sorted(set(ranks)).index, ranks)), np.nan)[codes]


def _rank(text: str) -> tuple[int, str] | None:
    """Place a stage, a grade, or a word such as "low"."""
    if stage := _STAGE.fullmatch(text.lower()):
        return _RANKS.get(stage[1]) or int(stage[1]), stage[2] or ""
    return (_RANKS[text.lower()], "") if text.lower() in _RANKS else None
