"""Fit a prognostic model."""

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.compute import thread_count
from oncoverse.core.errors import CoverageError, InputError
from oncoverse.core.options import check_sizes, listed
from oncoverse.core.slots import naming

from .._cohorts import asked_genes, for_cohort, read_cohorts
from .._concordance import count_pairs
from .._covariates import Covariate, describe, encode
from .._data import Cohort
from .._methods import plan
from .._model import FOLLOW_UP_OPTIONS, Model
from .._outcome import Outcome
from .._regression import checked_cox
from .._training import train_model
from .._validation import clinical_of

logger = logging.getLogger("oncoverse")
MIN_PATIENTS, MIN_EVENTS = 20, 5  # In all the cohorts together.
MIN_COHORT = 10


def fit(
    cohorts: Any,
    *,
    time_key: str = "time",
    event_key: str = "event",
    genes: Sequence[str] | None = None,
    method: str = "auto",
    covariates: str | Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    time_unit: str | None = None,
    event_value: Any = None,
    layer: str | None = None,
    scale: str | None = None,
    rng: int = 0,
    n_jobs: int | None = None,
) -> Model:
    """Fit a prognostic model to expression, and measure it on patients who did not shape it.

    Parameters
    ----------
    cohorts
        A MuData with a cohort a modality, a dict of AnnData or DataFrames, or one of those. Rows are
        patients. Pass every measured gene, also with `genes`: the others serve to compare platforms. The
        input is not changed.
    time_key, event_key
        The columns that hold the follow-up time and the status. These, `time_unit`, `event_value`, `layer`
        and `scale` may each be a dict by cohort.
    genes
        The genes that may carry weight: names, or a table with the column `gene`. By default, all.
    method
        `"auto"`, a blend of dense Cox models, or `"3s"`, the pipeline of 3S-MMR.
    covariates
        Clinical columns that `"auto"` adds to the score. A missing value takes the training mean.
    options
        Settings of the method. `"auto"` has one: `{"prior": False}` leaves out the prior belief that
        proliferation and hypoxia are harmful. For those of `"3s"`, see :doc:`/survival_3s`.
    time_unit
        `"days"`, `"weeks"`, `"months"` or `"years"`, where the column does not show it. Only survival
        probabilities need it.
    event_value
        The status that means the event, where the column could be read either way.
    layer
        The layer that holds the expression, if not `X`.
    scale
        `"levels"`, `"zscore"` or `"ratio"`, to overrule what the values show.
    rng
        The seed.
    n_jobs
        The number of threads. The model does not depend on it.

    Returns
    -------
    The :class:`~oncoverse.survival.Model`. Its `c_index` comes from repeating the whole fit without each
    fifth of the patients.
    """
    check_sizes(0, rng=rng)
    threads, names = thread_count(n_jobs), [] if covariates is None else listed(covariates)
    if names and method == "3s":
        raise InputError("method='3s' takes no covariates. Join them to its score with tl.nomogram.")
    if not isinstance(options, Mapping | None):
        raise InputError(f"options must be a dict of the method's settings; got {options!r}.")
    given = time_key, event_key, time_unit, event_value
    follow_up: dict[str, Any] = dict(zip(FOLLOW_UP_OPTIONS, given, strict=True))
    wanted = asked_genes(genes)
    read = read_cohorts(cohorts, **follow_up, layer=layer, scale=scale, not_genes=names, named_genes=wanted)
    _check_outcomes(read)
    _check_genes(read, wanted)
    steps = plan(method, read, wanted, options or {}, threads)
    params = {**follow_up, "rng": rng, "options": dict(options or {})}
    params = json.loads(json.dumps(params, default=_plain))
    return train_model(method, steps, read, _covariates(read, names, params), params)


def _check_outcomes(cohorts: list[Cohort]) -> None:
    for cohort in cohorts:
        with naming(cohort.name):
            if not cohort.outcome.n_events:
                raise InputError(
                    f"None of the {len(cohort):,} patients has an event, so there is nothing to learn. Check "
                    "event_key and event_value, or leave this cohort out."
                )
            if len(cohort) < MIN_COHORT:
                raise InputError(
                    f"A cohort needs {MIN_COHORT} usable patients, and this has {len(cohort)}. Leave it out."
                )
            if not count_pairs(cohort.outcome.time, cohort.outcome).comparable.any():
                raise InputError(
                    "No patient outlives another's event, so none can be ranked. Check time_key."
                )
    n_patients, n_events = sum(map(len, cohorts)), sum(cohort.outcome.n_events for cohort in cohorts)
    if n_patients < MIN_PATIENTS or n_events < MIN_EVENTS:
        raise InputError(
            f"{[cohort.name for cohort in cohorts]} have {n_patients} usable patients and {n_events} events. "
            f"Fitting and testing a model needs at least {MIN_PATIENTS} and {MIN_EVENTS}."
        )


def _check_genes(cohorts: list[Cohort], wanted: pd.Index | None) -> None:
    usable = [cohort.profiles.genes for cohort in cohorts]
    usable = [own if wanted is None else own.intersection(wanted) for own in usable]
    for place, (cohort, own) in enumerate(zip(cohorts, usable, strict=True)):
        examples, others = list(cohort.profiles.genes[:3]), usable[:place] + usable[place + 1 :]
        with naming(cohort.name):
            if wanted is not None and own.empty:
                raise CoverageError(
                    f"None of the {len(wanted):,} genes asked for, such as {list(wanted[:3])}, is measured. "
                    f"This cohort's genes are named as in {examples}."
                )
            if others and not any(own.isin(other).any() for other in others):
                raise CoverageError(
                    f"This cohort has no shared genes with the others. Its own are named as in {examples}, "
                    f"and theirs as in {list(others[0][:3])}. Map probes to gene symbols first."
                )
    if wanted is not None and len(absent := wanted[~wanted.isin(np.concatenate(usable))]):
        logger.warning(
            "%d of the %d genes asked for are in no cohort, such as %s.",
            len(absent),
            len(wanted),
            list(absent[:5]),
        )


def _covariates(cohorts: list[Cohort], names: list[str], params: Mapping[str, Any]) -> list[Covariate]:
    for cohort in cohorts:
        with naming(cohort.name):
            outcomes = [for_cohort(params[f"{key}_key"], cohort.name, key) for key in ("time", "event")]
            if leaking := [name for name in names if name in outcomes]:
                raise InputError(f"The covariate {leaking[0]!r} is the outcome itself. Leave it out.")
            if absent := [name for name in names if name not in cohort.clinical]:
                raise InputError(
                    f"There is no covariate {absent[0]!r}. The columns are {list(cohort.clinical)[:30]}. If "
                    "this cohort did not record it, add it as a column of missing values."
                )
    clinical, outcome = clinical_of(cohorts, names), Outcome.stacked([cohort.outcome for cohort in cohorts])
    with naming(", ".join(cohort.name for cohort in cohorts)):
        covariates = describe(clinical, names)
        for covariate in covariates:  # One that separates the events is most often a copy of the outcome.
            features = encode(clinical, [covariate])
            is_known = ~np.isnan(features).any(axis=1)
            checked_cox(features[is_known], covariate.terms, outcome.take(is_known))
    return covariates


def _plain(value: Any) -> Any:
    """Give NumPy's values, and collections of any kind, as JSON holds them."""
    return list(value) if pd.api.types.is_list_like(value) else value.item()
