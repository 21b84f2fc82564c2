"""The report's sections on the cohorts that test a model."""

import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.report import Report, count, few

from .. import pl, tl
from .._cohorts import for_cohort, named
from .._input.profiles import table_of
from .._model import Model
from ..tl._predict import AMPLE_SUPPORT, NOTABLE_SHIFT
from ._report_model import FEW_EVENTS, by_reason, with_interval

MAX_COHORTS = 6


def add_tests(
    report: Report,
    model: Model,
    cohorts: Any,
    times: Any,
    asked: Mapping[str, Any],
    reading: Mapping[str, Any],
) -> None:
    cohorts = named(cohorts)
    follow_up = _follow_up(model, cohorts, asked)
    with warnings.catch_warnings(action="ignore", category=OncoverseWarning):  # Its rows give the reasons.
        result = tl.evaluate(cohorts, {"model": model}, times=times, **follow_up, **reading)
    _summarise(report, result)
    if len(external := result.cohorts.query("role == 'external' and reason == ''").cohort):
        report.methods.append(
            f"It was tested in {few(external)} by Harrell's and Uno's C, the cumulative/dynamic AUC and "
            "calibration, with risk groups cut at the score of the median training patient."
        )
    sizes = result.cohorts[result.cohorts.reason == ""]
    drawn = (
        sizes.sort_values("role", key=lambda role: role != "external", kind="stable")
        .cohort[:MAX_COHORTS]
        .tolist()
    )
    remark = f" Only {len(drawn)} of {len(sizes):,} cohorts." * (len(drawn) < len(sizes))

    unjoined = _dropped_on_joining(cohorts)
    report.caution(
        n := sum(map(len, unjoined)), f"Samples dropped when the cohorts' files were joined: {n:,}."
    )

    section = report.section("Test cohorts")
    columns = [_time_column(cohorts[name], follow_up["time_key"][name]) for name in result.cohorts.cohort]
    section.table(
        "The cohorts. Support is the share of the model's weight that their genes carry.",
        result.cohorts.drop(columns="score").assign(time_key=columns),
    )
    section.table("Why samples were dropped.", by_reason(pd.concat([result.dropped, *unjoined])))
    section.figure("Harrell's C. Training cohorts are hollow, and flatter the model.", pl.concordance, result)
    scored = {name: _with_groups(report, model, name, cohorts[name], reading) for name in sizes.cohort}
    section.figure(
        f"Survival by risk group.{remark}", _draw_survival, {name: scored[name] for name in drawn}, follow_up
    )
    section.figure(f"ROC curves for the event by each time.{remark}", pl.roc, result, cohort=drawn)
    if len(result.calibration_groups):
        caption = f"Observed against predicted risk. A calibrated model lies on the diagonal.{remark}"
        section.figure(caption, pl.calibration, result, cohort=drawn)
    for caption, table in {
        "Concordance.": result.concordance,
        "Hazard ratios.": result.hazard_ratios.drop(columns="log_hazard_ratio"),
        f"The AUC at each time, in {few(sizes.time_unit.unique())}.": result.auc,
        "Calibration: the observed and expected risk, and the slope.": result.calibration,
    }.items():
        section.table(caption, table.drop(columns=["score", "se"], errors="ignore"))
    section.chosen({"times": times}, asked, reading)


def _follow_up(model: Model, cohorts: Mapping[str, Any], asked: Mapping[str, Any]) -> dict[str, Any]:
    """A cohort that has the model's columns of follow-up is read as the training cohorts were."""
    options: dict[str, dict[str, Any]] = {option: {} for option in asked}
    for name, data in cohorts.items():
        fitted = {option: for_cohort(model.params[option], name) for option in asked}
        is_alike = all(fitted[key] in table_of(data) for key in ("time_key", "event_key"))
        # pp.cohort has put these two in days and as True or False, whatever they were in training.
        is_converted = fitted["time_key"] == "time" and "params" in _joining(data)
        usual = fitted if is_alike and not is_converted else {"time_key": "time", "event_key": "event"}
        for option, value in asked.items():
            options[option][name] = (
                for_cohort(value, name) if for_cohort(value, name) is not None else usual.get(option)
            )
    return options


def _summarise(report: Report, result: tl.Evaluation) -> None:
    cohorts = result.cohorts
    harrell = result.concordance.query("metric == 'harrell' and role == 'external'").dropna(subset="c_index")
    for row in harrell.head(MAX_COHORTS).itertuples():
        report.findings.append(
            f"In the external cohort {row.cohort} ({count(row.n_patients, 'patient')}, "
            f"{count(row.n_events, 'event')}), C is {with_interval(row.c_index, row.ci_low, row.ci_high)}."
        )
    for row in result.pooled.query("metric == 'harrell'").head(1).itertuples():
        pooled = with_interval(row.estimate, row.ci_low, row.ci_high)
        report.findings.append(
            f"Pooled over {row.n_cohorts} external cohorts with random effects, C is {pooled}."
        )
    seen = cohorts[cohorts.n_in_training > 0]
    listed = few(
        f"{row.cohort} ({row.n_in_training:,.0f} of {row.n_patients:,.0f})" for row in seen.itertuples()
    )
    report.caution(
        len(seen),
        f"Patients of {listed} trained the model. Their figures flatter it, and are no validation.",
    )
    report.caution(harrell.empty, "No cohort given is an external test of the model.")
    report.caution(
        len(weak := harrell.cohort[harrell.ci_low <= 0.5]), f"The interval of C reaches 0.5 in {few(weak)}."
    )
    report.caution(
        len(small := harrell.cohort[harrell.n_events < FEW_EVENTS]),
        f"There are under {FEW_EVENTS} events in {few(small)}.",
    )
    thin = cohorts.cohort[cohorts.support < AMPLE_SUPPORT]
    report.caution(
        len(thin), f"The genes measured in {few(thin)} carry under {AMPLE_SUPPORT:.0%} of the model's weight."
    )
    report.caution(
        n := cohorts.n_dropped.sum(), f"Test samples dropped for want of usable follow-up: {n:,.0f}."
    )
    report.caution(n := cohorts.n_unscored.sum(), f"Test patients with too few genes for a score: {n:,.0f}.")
    for row in cohorts[cohorts.reason != ""].head(MAX_COHORTS).itertuples():
        report.caution(True, f"{row.cohort} could not be tested. {row.reason}")
    off = result.calibration.query("role == 'external' and (oe_low > 1 or oe_high < 1)").cohort.unique()
    report.caution(
        len(off), f"The predicted risks are too high or too low in {few(off)}. See the calibration."
    )


def _joining(data: Any) -> Mapping[str, Any]:
    """What `pp.cohort` recorded, if it made this cohort."""
    record = None if isinstance(data, pd.DataFrame) else data.uns.get("cohort")
    return record if isinstance(record, Mapping) else {}


def _dropped_on_joining(cohorts: Mapping[str, Any]) -> list[pd.DataFrame]:
    return [
        record["dropped"].query("table == 'expression'").assign(cohort=name)
        for name, data in cohorts.items()
        if "dropped" in (record := _joining(data))
    ]


def _time_column(data: Any, time_key: str) -> str:
    """Name the column as the user's table did, which tells the endpoint."""
    return _joining(data).get("params", {}).get("time_key", time_key) if time_key == "time" else time_key


def _with_groups(
    report: Report, model: Model, name: str, data: Any, reading: Mapping[str, Any]
) -> pd.DataFrame:
    own = {option: for_cohort(value, name) for option, value in reading.items()}
    found = model.assess(data, **own).of_patients()
    if found.summary["reference"] == "cohort":  # Asked for, or forced by the scale.
        report.methods.append(f"The genes of {name} were centred on its own patients.")
    report.caution(
        (shift := found.summary.get("shift_sd", 0)) > NOTABLE_SHIFT,
        f"The platform of {name} differs from training, which may shift its scores by {shift:.2f} or more. "
        "Their order holds, but risk groups and probabilities may not.",
    )
    report.caution(
        n := (found.n_imputed > 0).sum(),
        f"Patients of {name} who lack a covariate, and got its training mean: {n:,}.",
    )
    return table_of(data).assign(risk_group=found.group, risk_in_training=found.in_training)


def _draw_survival(cohorts: Mapping[str, pd.DataFrame], follow_up: Mapping[str, Any]) -> Any:
    if not cohorts:
        raise InputError("No cohort could be scored.")
    with warnings.catch_warnings(action="ignore", category=OncoverseWarning):  # The plot gives the reasons.
        return pl.kaplan_meier(tl.kaplan_meier(cohorts, **follow_up))
