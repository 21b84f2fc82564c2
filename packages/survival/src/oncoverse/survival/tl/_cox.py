"""Univariate and multivariate Cox regression on clinical variables and scores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Literal

import numpy as np

from oncoverse.core.compute import progress
from oncoverse.core.errors import InputError
from oncoverse.core.options import listed

from .._cohorts import ByCohort, dropped_rows
from .._outcome import Outcome
from .._regression import MAX_TERMS
from .._reports.classes import read_column, read_strata
from .._reports.cox import Column, CoxTables, cox_rows
from .._reports.followed import SEEN_ROLES, read_followed
from .._reports.tables import POOLED, Row, Setbacks


def cox(
    cohorts: Any,
    covariates: str | Sequence[str],
    *,
    strata: str | Sequence[str] | None = None,
    ties: Literal["efron", "breslow"] = "efron",
    time_key: ByCohort[str] = "time",
    event_key: ByCohort[str] = "event",
    time_unit: ByCohort[str] | None = None,
    event_value: Any = None,
) -> CoxTables:
    """Fit each covariate alone and all of them together, and check that their hazards are proportional.

    Each model takes the patients who have all its columns. Several cohorts are also fitted as one, stratified
    by cohort, and without those that trained the model behind a risk score if two others remain. A model that
    cannot be fitted is an error in a single cohort, and a marked row with a warning among several.

    Parameters
    ----------
    cohorts
        A MuData, a dict or list of AnnData or DataFrames, or one of those.
    covariates
        Columns such as "risk_score", "age" and "stage". A category's first level is the reference.
    strata
        Columns whose combinations each have a baseline hazard of their own.
    ties
        The rule for events at one time. "efron" is R's default, and "breslow" that of SAS and Stata.
    time_key, event_key, time_unit, event_value
        The follow-up, as in :func:`fit`.

    Returns
    -------
    A `CoxTables` of long tables: `coefficients`, `tests`, `models`, `residuals` and others.
    """
    names, layers = listed(covariates), [] if strata is None else listed(strata)
    if ties not in ("efron", "breslow"):
        raise InputError(f"ties must be 'efron' or 'breslow'; got {ties!r}.")
    if not 0 < len(names) <= MAX_TERMS:
        raise InputError(
            f"Give from 1 to {MAX_TERMS} covariates, not {len(names):,}. tl.cox_screen takes more."
        )
    if outcomes := [name for name in (*names, *layers) if name in (time_key, event_key)]:
        raise InputError(f"{outcomes[0]!r} is the outcome, and cannot explain itself. Leave it out.")
    read = read_followed(cohorts, time_key, event_key=event_key, time_unit=time_unit, event_value=event_value)
    columns = {name: read_column(read, name) for name in names}
    codes = [read_strata(one, layers) for one in read]
    described = [one.described(map(one.seen, names)) for one in read]
    sets = [(row["cohort"], row["role"], [place]) for place, row in enumerate(described)]
    sets += _pooled_set(described)
    analyses = [("univariate", [name]) for name in names] + [("multivariate", names)] * (len(names) > 1)
    tables: dict[str, list[Row]] = defaultdict(list, cohorts=described)
    setbacks, fitted = Setbacks(), set()
    for (cohort, role, places), (analysis, used) in progress(
        product(sets, analyses), total=len(sets) * len(analyses), unit="model"
    ):
        key = {"cohort": cohort, "role": role, "analysis": analysis}
        whole, within = (
            Outcome.stacked([read[at].outcome for at in places]),
            np.hstack([codes[at] for at in places]),
        )
        own = [
            Column(name, np.hstack([columns[name][0][at] for at in places]), columns[name][1])
            for name in used
        ]
        is_whole = (within >= 0) & ~np.any([np.isnan(column.values) for column in own], axis=0)
        outcome = replace(whole, strata=whole.strata * (within.max(initial=0) + 1) + within).take(is_whole)
        sizes = {
            "n_patients": len(outcome),
            "n_events": outcome.n_events,
            "n_missing": int(np.sum(~is_whole)),
        }
        model = key | sizes | {"covariates": ", ".join(used)}
        with setbacks.of(model):
            if len(places) == 1:
                read[places[0]].check([*used, *layers])
            if not is_whole.any():
                raise InputError(f"No patient has a value in each of {[*used, *layers]}. Leave some out.")
            own = [replace(column, values=column.values[is_whole]) for column in own]
            cells, found = cox_rows(own, outcome, is_efron=ties == "efron", keeps_residuals=used == names)
            model |= cells
            fitted |= set(used)
            for table, rows in found.items():
                tables[table] += [key | row for row in rows]
        tables["models"].append(model)
        if "reason" in model:
            tables["coefficients"] += [model | row for column in own for row in column.blank_rows()]
    setbacks.settle(is_fatal=len(read) == 1 or len(fitted) < len(names))
    return CoxTables.of(tables, dropped_rows(read))


def _pooled_set(described: list[Row]) -> list[tuple[str, str, list[int]]]:
    """Choose the cohorts to fit as one, and mark them."""
    usable = [place for place, row in enumerate(described) if row["n_events"]]
    unseen = [place for place in usable if described[place]["role"] not in SEEN_ROLES]
    places = unseen if len(unseen) > 1 else usable if len(usable) > 1 else []
    for place, row in enumerate(described):
        row["is_pooled"] = place in places
    roles = {described[place]["role"] for place in places}
    mixed = "partly training" if roles & set(SEEN_ROLES) else "unchecked"
    return [(POOLED, roles.pop() if len(roles) == 1 else mixed, places)] if places else []
