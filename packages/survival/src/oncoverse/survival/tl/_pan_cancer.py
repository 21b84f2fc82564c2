"""Test one score in many cohorts or cancer types."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from oncoverse.core.compute import progress
from oncoverse.core.errors import InputError

from .._cohorts import ByCohort, check_by_cohort, dropped_rows, named, table_of
from .._input.cells import column_of, distinct
from .._model import Model
from .._outcome import Floats
from .._reports.followed import Followed, read_followed
from .._reports.judge import ENOUGH, Judge
from .._reports.pan_cancer import PanCancer
from .._reports.scores import Score, named_scores, read_score
from .._reports.tables import Row, Setbacks
from .._scored import MIN_GROUP, above_median, as_groups
from ._kaplan_meier import kaplan_meier

MAX_COHORTS = 200


def pan_cancer(
    cohorts: Any,
    score: Model | str = "risk_score",
    *,
    cohort_key: str | None = None,
    split: Literal["median", "model"] = "median",
    time_key: ByCohort[str] = "time",
    event_key: ByCohort[str] = "event",
    time_unit: ByCohort[str] | None = None,
    event_value: Any = None,
    reference: str | None = None,
    layer: ByCohort[str] | None = None,
    scale: ByCohort[str] | None = None,
) -> PanCancer:
    """Measure one score's hazard ratio, C and log-rank test in each cohort, and pool them.

    Cohorts that trained the model are marked, and stay out of the FDR and the pooled estimates. A cohort that
    cannot be scored gets a marked row and a warning.

    Parameters
    ----------
    cohorts
        A MuData, a dict or list of AnnData or DataFrames, or one of those.
    score
        A model, or the name of a column. Higher must mean worse.
    cohort_key
        A column, such as the cancer type, by which to divide one AnnData or DataFrame into cohorts.
    split
        Where to part high risk from low: at each cohort's `"median"`, or at the cut of the `"model"`, which
        can put all the patients of another tissue on one side.
    time_key, event_key, time_unit, event_value
        The follow-up, as in :func:`fit`.
    reference, layer, scale
        How a model reads expression, as in :func:`predict`.

    Returns
    -------
    A `PanCancer`, with a row for each of the `cohorts`, the `pooled` estimates and the `kaplan_meier` curves.
    """
    if split not in ("median", "model"):
        raise InputError(f"split must be 'median' or 'model'; got {split!r}.")
    ((label, source),) = named_scores([score]).items()
    parts, unplaced = _divided(named(cohorts), cohort_key)
    check_by_cohort(parts, layer, scale)
    read = read_followed(parts, time_key, event_key=event_key, time_unit=time_unit, event_value=event_value)
    rows, grouped, setbacks = list[Row](), {}, Setbacks()
    for cohort in progress(read, total=len(read), unit="cohort"):
        rows.append(row := cohort.described([]))
        with setbacks.of(row):
            found = read_score(source, cohort, reference=reference, layer=layer, scale=scale)
            row |= cohort.described([found.seen]) | {"support": found.support}
            judge = Judge(label, replace(found, is_high=None), cohort, ~np.isnan(found.values), ENOUGH)
            row |= _measured(judge)
            is_high = _is_high(found, split)
            row |= {"n_high": int(np.sum(is_high == 1)), "n_low": int(np.sum(is_high == 0))}
            _check_groups(row["n_high"], row["n_low"], split)
            grouped[cohort.name] = _with_groups(cohort, is_high, found.seen)
    setbacks.settle(is_fatal=not any("c_index" in row for row in rows))
    dropped = pd.concat([unplaced, dropped_rows(read)], ignore_index=True)
    units = {one.name: one.unit for one in read if one.in_days and one.name in grouped}
    curves = kaplan_meier(grouped, time_unit=units) if grouped else None
    return PanCancer.of(rows, curves, dropped, split)


def _divided(cohorts: dict[str, Any], key: str | None) -> tuple[dict[str, Any], pd.DataFrame]:
    """Give the cohorts, and the rows that belong to none."""
    if key is None:
        return cohorts, pd.DataFrame()
    if len(cohorts) > 1:
        raise InputError(
            f"cohort_key divides one table, and {len(cohorts)} cohorts were given. Leave it out."
        )
    (data,) = cohorts.values()
    codes, names = distinct(column_of(table_of(data), key, "the cohorts"))
    if not 0 < len(names) <= MAX_COHORTS:
        raise InputError(f"{key!r} has {len(names):,} values. Name a column of 1 to {MAX_COHORTS} cohorts.")
    unplaced = {"cohort": "", "sample": table_of(data).index[codes < 0], "reason": f"no {key}"}
    return {name: data[codes == names.index(name)] for name in sorted(names)}, pd.DataFrame(unplaced)


def _measured(judge: Judge) -> Row:
    report = judge.report(np.empty(0), np.inf, None)
    ratio, harrell = report["hazard_ratios"][0], report["concordance"][0]
    names = {"c_index": "c_index", "c_index_se": "se", "c_index_low": "ci_low", "c_index_high": "ci_high"}
    scores = {"median_score": np.median(judge.values), "sd_score": np.std(judge.values, ddof=1)}
    concordance = {name: harrell.get(its, np.nan) for name, its in names.items()}
    return ratio | concordance | scores | {"n_unscored": int(np.sum(~judge.rows))}


def _is_high(score: Score, split: str) -> Floats:
    if split == "median":
        return above_median(score.values)
    if score.is_high is None:
        raise InputError("The score has no groups from tl.predict beside it. Use split='median'.")
    return np.where(np.isnan(score.values), np.nan, score.is_high)


def _check_groups(n_high: int, n_low: int, split: str) -> None:
    """One early death in a group of one would give a log-rank p-value of any smallness."""
    if min(n_high, n_low) < MIN_GROUP:
        raise InputError(
            f"The cut of the {split} leaves {n_high:,} patients at high risk and {n_low:,} at low, and the "
            f"log-rank test needs {MIN_GROUP} of each." + " Use split='median'." * (split == "model")
        )


def _with_groups(cohort: Followed, is_high: Floats, seen: Any) -> pd.DataFrame:
    group = as_groups(is_high)
    table = pd.DataFrame({"time": cohort.outcome.time, "event": cohort.outcome.event, "risk_group": group})
    return table if seen is None else table.assign(risk_in_training=seen)
