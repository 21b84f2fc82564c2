"""Measure how well scores predict survival."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from oncoverse.core.compute import progress
from oncoverse.core.errors import InputError
from oncoverse.core.options import check_sizes

from .._accuracy import Censoring
from .._cohorts import ByCohort, dropped_rows, named
from .._model import Model
from .._outcome import DAYS_IN, Floats
from .._reports.evaluation import Evaluation
from .._reports.followed import Followed, read_followed, read_times
from .._reports.judge import ENOUGH, Judge, cells
from .._reports.scores import Score, named_scores, read_score
from .._reports.tables import Row, Setbacks, explained

YEARS = np.array([1.0, 3.0, 5.0])
MAX_FULLY_COMPARED = 10


def evaluate(
    cohorts: Any,
    scores: Model | str | Sequence[Model | str] | Mapping[str, Model | str] = "risk_score",
    *,
    times: float | str | Sequence[float | str] | None = None,
    tau: float | str | None = None,
    n_groups: int | None = None,
    time_key: ByCohort[str] = "time",
    event_key: ByCohort[str] = "event",
    time_unit: ByCohort[str] | None = None,
    event_value: Any = None,
    reference: str | None = None,
    layer: ByCohort[str] | None = None,
    scale: ByCohort[str] | None = None,
) -> Evaluation:
    """Measure the discrimination and calibration of models and clinical variables, in each cohort and pooled.

    Cohorts that trained a model are marked, and left out of the pooled estimates. A score that cannot be
    measured in a cohort gets a marked row and a warning, or an error if it can be measured in none.

    Parameters
    ----------
    cohorts
        A MuData, a dict or list of AnnData or DataFrames, or one of those.
    scores
        A model, a column's name, or a list or dict of them. Higher must mean worse. A column holds numbers,
        stages, grades or ordered categories. Brier scores and calibration need a model. Up to ten scores are
        compared in every pair, and more each with the first.
    times
        When to measure the AUC, Brier score and calibration: numbers in the unit of the time column, or text
        such as "5 years". By default 1, 3 and 5 years, or else the quartiles of the event times, in each
        cohort that has five patients on either side.
    tau
        Uno's C counts the events up to this time. By default the last of `times`.
    n_groups
        The number of calibration groups. By default one for 15 events, from 2 to 10.
    time_key, event_key, time_unit, event_value
        The follow-up, as in :func:`fit`.
    reference, layer, scale
        How a model reads expression, as in :func:`predict`.

    Returns
    -------
    An `Evaluation` of long tables, such as `concordance`, `comparisons`, `auc`, `calibration` and `pooled`.
    """
    sources = named_scores(scores)
    if np.ndim(tau):  # type: ignore[arg-type]
        raise InputError(f"tau must be one time; got {tau!r}.")
    if n_groups is not None:
        check_sizes(2, n_groups=n_groups)
    cohorts = named(cohorts, layer, scale)
    read = read_followed(cohorts, time_key, event_key=event_key, time_unit=time_unit, event_value=event_value)
    all_times = _default_times(read) if times is None else read_times(times, read)
    limits = all_times if tau is None else read_times(tau, read, "tau")
    tables: dict[str, list[Row]] = defaultdict(list)
    setbacks, measured = Setbacks(), set()
    for cohort, own_times, limit in progress(
        zip(read, all_times, limits, strict=True), total=len(read), unit="cohort"
    ):
        notes: dict[str, Row] = {label: {"cohort": cohort.name, "score": label} for label in sources}
        found: dict[str, Score] = {}
        judges: dict[str, Judge] = {}
        for label, source in sources.items():
            with setbacks.of(notes[label]):
                score = found[label] = read_score(
                    source, cohort, reference=reference, layer=layer, scale=scale
                )
                is_scored = ~np.isnan(score.values)
                notes[label] |= {"support": score.support, "n_unscored": int(np.sum(~is_scored))}
                judges[label] = Judge(label, score, cohort, is_scored, ENOUGH if times is None else 1)
        described = cohort.described(score.seen for score in found.values())
        key = {"cohort": cohort.name, "role": described["role"]}
        for label, note in notes.items():
            if judge := judges.get(label):
                tables["cohorts"].append(described | note | judge.sizes)
                for name, rows in judge.report(own_times, limit[-1], n_groups).items():
                    tables[name] += [key | {"score": label} | row for row in rows]
            else:
                tables["cohorts"].append(described | note)
                tables["concordance"] += [key | note | {"metric": metric} for metric in ("harrell", "uno")]
        tables["comparisons"] += [key | row for row in _compare(list(judges.values()), own_times, limit[-1])]
        measured |= set(judges)
    setbacks.settle(is_fatal=len(measured) < len(sources))
    return Evaluation.of(tables, dropped_rows(read))


def _default_times(cohorts: list[Followed]) -> list[Floats]:
    """Cohorts share their times, so that they can be pooled, unless their unit is not known."""

    def quartiles(group: list[Followed]) -> Floats:
        events = np.concatenate([one.outcome.time[one.outcome.event] for one in group])
        return np.unique(np.quantile(events if len(events) else [1.0], [0.25, 0.5, 0.75], method="lower"))

    shared = np.empty(0)
    if dated := [one for one in cohorts if one.in_days]:
        years, courses = YEARS * DAYS_IN["years"] / dated[0].days, [Censoring(one.outcome) for one in dated]
        shared = years[[any(min(course.counts(time)) >= ENOUGH for course in courses) for time in years]]
        shared = shared if len(shared) else quartiles(dated)
    return [shared if one.in_days else quartiles([one]) for one in cohorts]


def _compare(judges: list[Judge], times: Floats, tau: float) -> list[Row]:
    rows: list[Row] = []
    for pair in combinations(judges, 2):
        if len(judges) > MAX_FULLY_COMPARED and pair[0] is not judges[0]:
            break
        key, failed = {"score": pair[0].label, "versus": pair[1].label}, list[Row]()
        with explained(failed, **key, metric="harrell"):
            first, second = (judge.within(pair[0].rows & pair[1].rows) for judge in pair)
        if "reason" in failed[0]:
            rows += failed
            continue
        timed = ["auc", "brier"] if first.score.model and second.score.model else ["auc"]
        for metric, time in [("harrell", tau), ("uno", tau), *((m, time) for m in timed for time in times)]:
            with explained(rows, **key, **first.sizes, metric=metric) as row:
                row["time"] = time if metric in timed else np.nan
                difference = first.estimate(metric, time) - second.estimate(metric, time)
                row |= cells(difference, "difference") | {"pvalue": difference.pvalue}
    return rows
