"""Kaplan-Meier curves and the log-rank test."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy.special import chdtrc

from oncoverse.core.errors import InputError
from oncoverse.core.options import listed

from .._cohorts import ByCohort, dropped_rows
from .._curves import Curve, Interval, log_rank
from .._outcome import Floats
from .._regression import check_events
from .._reports.classes import read_column, read_strata
from .._reports.followed import Followed, axis_unit, read_followed, read_times
from .._reports.kaplan_meier import KaplanMeier
from .._reports.tables import Row, Setbacks

MAX_GROUPS = 50
MAX_STEPS = 7


def kaplan_meier(
    cohorts: Any,
    groupby: str | None = "risk_group",
    *,
    strata: str | Sequence[str] | None = None,
    times: float | str | Sequence[float | str] | None = None,
    interval: Literal["log-log", "log"] = "log-log",
    time_key: ByCohort[str] = "time",
    event_key: ByCohort[str] = "event",
    time_unit: ByCohort[str] | None = None,
    event_value: Any = None,
) -> KaplanMeier:
    """Estimate each group's survival in each cohort, and test whether the groups differ.

    No events, or one class only, is an error in a single cohort, and a marked row with a warning among
    several.

    Parameters
    ----------
    cohorts
        A MuData, a dict or list of AnnData or DataFrames, or one of those.
    groupby
        A column of up to 50 classes. None gives one curve a cohort, and no test.
    strata
        Columns within whose combinations the log-rank test compares. The curves are not split by them.
    times
        When to give the numbers at risk, besides time zero: numbers in the unit of the time column, or text
        such as "5 years". By default a few round times.
    interval
        The scale of the intervals. "log" is R's default, and covers less well in small groups.
    time_key, event_key, time_unit, event_value
        The follow-up, as in :func:`fit`.

    Returns
    -------
    A `KaplanMeier` of long tables: `curves`, `groups` with their medians, `at_risk`, `tests` and `dropped`.
    """
    if interval not in ("log-log", "log"):
        raise InputError(f"interval must be 'log-log' or 'log'; got {interval!r}.")
    if not isinstance(groupby, str | None):
        raise InputError(f"groupby must name one column, not be a {type(groupby).__name__}.")
    layers, keys = [] if strata is None else listed(strata), [] if groupby is None else [groupby]
    read = read_followed(cohorts, time_key, event_key=event_key, time_unit=time_unit, event_value=event_value)
    all_times = list(map(_round_times, read)) if times is None else read_times(times, read)
    values, levels = (
        read_column(read, groupby) if groupby else ([np.zeros(len(one)) for one in read], ["all"])
    )
    tables: dict[str, list[Row]] = defaultdict(list)
    setbacks = Setbacks()
    for cohort, value, own_times in zip(read, values, all_times, strict=True):
        codes = read_strata(cohort, layers)
        is_whole = (codes >= 0) & ~np.isnan(value)
        outcome = replace(cohort.outcome, strata=codes).take(is_whole)
        test = cohort.described(map(cohort.seen, keys)) | {"n_missing": int(np.sum(~is_whole))}
        test |= {"n_patients": len(outcome), "n_events": outcome.n_events}
        tables["tests"].append(test)
        with setbacks.of(test):
            cohort.check([*keys, *layers])
            classes, group = np.unique(value[is_whole], return_inverse=True)
            if not 0 < len(classes) <= MAX_GROUPS:
                raise InputError(
                    f"{groupby!r} has {len(classes):,} classes, and from 2 to {MAX_GROUPS} are needed. "
                    "Cut a number into groups first, as with pandas.qcut."
                )
            check_events(outcome)
            labels = [levels[int(one)] if levels else f"{one:.15g}" for one in classes]
            statistic, df, expected = log_rank(group, len(labels), outcome)
            for place, label in enumerate(labels):
                key = {
                    "cohort": cohort.name,
                    "role": test["role"],
                    "group": label,
                    "expected": expected[place],
                }
                for name, row in _rows(Curve.of(outcome.take(group == place)), own_times, interval).items():
                    tables[name].append(key | row)
            if groupby is not None:
                _check_contrast(groupby, labels, df)
                test |= {"chi_squared": statistic, "df": df, "pvalue": chdtrc(df, statistic)}
    setbacks.settle(is_fatal=all("reason" in test for test in tables["tests"]))
    return KaplanMeier.of(tables, dropped_rows(read), groupby, layers)


def _check_contrast(groupby: str, labels: list[str], df: int) -> None:
    if len(labels) == 1:
        raise InputError(
            f"{groupby!r} has one class only, {labels[0]!r}, so there is nothing to compare. "
            "groupby=None gives the cohort's one curve."
        )
    if not df:
        raise InputError(
            f"The classes of {groupby!r} are never at risk together in a stratum, so do not compare."
        )


def _rows(curve: Curve, times: Floats, interval: Interval) -> dict[str, Row]:
    low, high = curve.limits(interval)
    band, times = {"ci_low": low, "ci_high": high}, np.append(0.0, times)
    sizes = {"n_patients": curve.n_at_risk[0], "n_events": curve.n_events.sum()}
    read = {name: curve.at(times, values) for name, values in (band | {"survival": curve.survival}).items()}
    return {
        "curves": vars(curve) | band | {"se": curve.survival * np.sqrt(curve.variance)},
        "groups": sizes
        | {name: curve.median(one) for name, one in (band | {"median": curve.survival}).items()},
        "at_risk": {"time": times, "n_at_risk": curve.at_risk(times), **read},
    }


def _round_times(cohort: Followed) -> Floats:
    longest = cohort.outcome.time.max(initial=0) or 1.0
    unit, size = axis_unit(cohort.unit, longest)
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(longest / size / MAX_STEPS))
    if unit == "months" and MAX_STEPS < longest < 120 * MAX_STEPS:
        steps = np.array([3.0, 6, 12, 24, 36, 60, 120])
    step = size * steps[steps * MAX_STEPS * size >= longest * (1 - 1e-9)][0]
    return step * np.arange(1, longest // step + 1)
