"""Read clinical columns alike in every cohort."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.slots import naming

from .._covariates import describe_column, terms_of
from .._input.cells import column_of, distinct, is_missing, numbers
from .._outcome import Floats
from .followed import Followed


def read_column(cohorts: Sequence[Followed], name: str) -> tuple[list[Floats], list[str]]:
    """Give each cohort's numbers and no levels, or its places among the levels. A missing value is NaN."""
    parts = {}
    for one in cohorts:
        with naming(one.name):
            if name in one.clinical and not is_missing(own := column_of(one.clinical, name, "a class")).all():
                parts[one.name] = own
    with naming(", ".join(parts)):
        coded, levels = _coded(_joined(list(parts.values()))) if parts else (np.empty(0), [])
    ends = np.cumsum(list(map(len, parts.values())), dtype=int)
    by_cohort = dict(zip(parts, np.split(coded, ends), strict=False))
    return [by_cohort.get(one.name, np.full(len(one), np.nan)) for one in cohorts], levels


def read_strata(cohort: Followed, names: Sequence[str]) -> NDArray[np.int64]:
    """Number the combinations of these columns. A patient who lacks one gets -1."""
    codes = [np.zeros(len(cohort), np.int64)]
    for name in names:
        with naming(cohort.name):
            is_there = name in cohort.clinical
            codes.append(
                distinct(column_of(cohort.clinical, name, "strata"))[0] if is_there else codes[0] - 1
            )
    combined = np.unique(codes, axis=1, return_inverse=True)[1] if names else codes[0]
    return np.where(np.min(codes, axis=0) < 0, -1, combined)


def _joined(parts: list[pd.Series]) -> pd.Series:
    """Keep categories that differ between cohorts, in the order of the fullest list if someone chose one."""
    column = pd.concat(parts, ignore_index=True) if parts[1:] else parts[0]
    types = [part.dtype for part in parts if isinstance(part.dtype, pd.CategoricalDtype)]
    if len(types) < len(parts) or column.dtype == "category":
        return column
    if all(one.categories.is_monotonic_increasing and not one.ordered for one in types):
        return column.astype("category")
    lists = sorted((list(one.categories) for one in types), key=len, reverse=True)
    return column.astype(pd.CategoricalDtype(list(dict.fromkeys(chain(*lists))), ordered=True))


def _coded(column: pd.Series) -> tuple[Floats, list[str]]:
    if column.dtype.kind in "fiu":
        return np.where(is_missing(column), np.nan, numbers(column)), []
    codes, texts = distinct(column)
    if len(texts) == 1:  # The caller says what one class means for its analysis.
        return np.where(codes < 0, np.nan, 0.0), texts
    covariate = describe_column(str(column.name), column)
    terms = terms_of(column, covariate)
    return terms @ np.arange(1.0, terms.shape[1] + 1), covariate.levels
