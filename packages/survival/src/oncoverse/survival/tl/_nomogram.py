"""Fit a nomogram of the risk score and clinical variables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.options import listed
from oncoverse.core.slots import naming

from .._cohorts import dropped_rows, for_cohort, named, read_cohorts
from .._combination import MIN_SLOPE
from .._concordance import Pairs, count_pairs
from .._covariates import Covariate, describe
from .._cox import Baseline, fit_cox
from .._data import Cohort
from .._input.cells import column_of, is_missing
from .._input.followup import tally
from .._input.samples import drop
from .._model import Model
from .._nomogram import SCORE_KEY, Nomogram
from .._nomogram._axes import choose_years, widened
from .._nomogram._hazard import Uncertainty, fit_baseline
from .._nomogram._result import centred, expression_part, identify, score_name
from .._nomogram._scores import honest_scores
from .._outcome import DAYS_IN, Floats, Outcome
from .._regression import checked_cox, standardised
from .._validation import CROSS_VALIDATION_INFLATION, N_FOLDS, interval

MIN_FOLLOWED = 5  # Patients, for survival at a time to be worth giving.
N_REPEATS = 5
FOLD_PENALTY = 0.01  # Keeps a coefficient finite in a fold where a rare level has no event.


def nomogram(
    cohorts: Any,
    model: Model,
    covariates: str | Sequence[str] = (),
    *,
    years: float | Sequence[float] = (1, 3, 5),
    time_key: str = "time",
    event_key: str = "event",
    time_unit: str | None = None,
    event_value: Any = None,
    reference: str | None = None,
    layer: str | None = None,
    scale: str | None = None,
    rng: int = 0,
) -> Nomogram:
    """Fit a Cox model of the risk score and clinical variables, and lay it out as points.

    Patients who trained `model` enter with their out-of-fold scores, which only a freshly fitted model has.

    Parameters
    ----------
    cohorts
        One cohort or several, with expression, follow-up and the covariates. Each cohort is a stratum.
    model
        From :func:`oncoverse.survival.tl.fit`.
    covariates
        Clinical columns. Any that the model was fitted with join them. Patients who lack one are dropped.
    years
        When to give survival. A year at which fewer than 5 patients are still followed is left out.
    time_key, event_key, time_unit, event_value
        The follow-up, as in :func:`oncoverse.survival.tl.fit`.
    reference, layer, scale
        How to score, as in :func:`oncoverse.survival.tl.predict`.
    rng
        The seed of the cross-validation.

    Returns
    -------
    A :class:`oncoverse.survival.Nomogram`, whose `c_index` is cross-validated.
    """
    if not isinstance(model, Model):
        raise InputError(f"model must come from tl.fit or Model.load; got a {type(model).__name__}.")
    names = listed([*(covariate.name for covariate in model.covariates), *listed(covariates)])
    score = score_name(model.combination)
    if taken := [name for name in names if name in (time_key, event_key, SCORE_KEY, score)]:
        raise InputError(f"{taken} cannot be covariates: name only clinical columns known at the start.")
    follow_up: dict[str, Any] = {
        "time_key": time_key,
        "event_key": event_key,
        "time_unit": time_unit,
        "event_value": event_value,
    }
    cohorts, parts, rows = named(cohorts), [], []
    for cohort in read_cohorts(cohorts, **follow_up, layer=layer, scale=scale, not_genes=names):
        with naming(name := cohort.name):
            if np.size(years) and not cohort.in_days:
                raise InputError(
                    "The unit of the times is not known. Give time_unit, or years=() for points alone."
                )
            own = {"layer": for_cohort(layer, name), "scale": for_cohort(scale, name)}
            clinical = pd.DataFrame(
                {key: column_of(cohort.clinical, key, "a covariate") for key in names}, cohort.clinical.index
            )
            scores, n_training = honest_scores(model, cohorts[name], cohort, reference=reference, **own)
            clinical[score] = expression_part(scores, clinical, model.combination)
            part = _complete(replace(cohort, clinical=clinical))
        parts.append(part)
        rows.append((name, len(part), part.outcome.n_events, len(part.dropped), n_training))
    table = pd.concat([part.clinical for part in parts], ignore_index=True)
    outcome = Outcome.stacked([part.outcome for part in parts])
    with naming(", ".join(part.name for part in parts)):
        variables = [Covariate(score, [], [table[score].mean()], table[score].min(), table[score].max())]
        variables += describe(table, names)
        terms = [term for variable in variables for term in variable.terms]
        features = np.hstack(centred(table, variables))
        fit = checked_cox(features, terms, outcome)
        validation = _validate(standardised(features, terms)[0], outcome, rng)
    baseline, errors = fit_baseline(features, fit.coefficients, outcome)
    is_followed = baseline.time <= np.sort(outcome.time)[-MIN_FOLLOWED:][0]
    baseline = Baseline(baseline.time[is_followed], baseline.hazard[is_followed])
    kept, left_out = choose_years(years, baseline)
    errors = errors[np.searchsorted(baseline.time, np.multiply(kept, DAYS_IN["years"]), side="right") - 1]
    return Nomogram(
        identify(model),
        model.combination,
        list(map(widened, variables)),
        pd.Series(fit.coefficients, terms),
        baseline if all(part.in_days for part in parts) else None,
        Uncertainty(fit.covariance, errors[:, 0], errors[:, 1:]),
        kept,
        left_out,
        validation,
        pd.DataFrame(rows, columns=["cohort", "n_patients", "n_events", "n_dropped", "n_in_training"]),
        dropped_rows(parts),
    )


def _complete(cohort: Cohort) -> Cohort:
    """Drop the patients who lack a clinical column, and say which."""
    reasons = np.full(len(cohort), "", dtype=object)
    for name, column in cohort.clinical.items():
        drop(reasons, is_missing(column), f"missing {name}")
    if not (keep := reasons == "").any():
        raise InputError(
            f"No patient is complete: {tally(reasons)}. Leave out that covariate, or this cohort."
        )
    lost = zip(cohort.profiles.samples[~keep], reasons[~keep], strict=True)
    return replace(cohort.take(keep), dropped=[*cohort.dropped, *lost])


def _validate(features: Floats, outcome: Outcome, seed: int) -> pd.DataFrame:
    """Cross-validate the nomogram and its two parts on the same folds, comparing patients within a fold."""
    random = np.random.default_rng(seed)
    folds = [outcome.folds(N_FOLDS, random) for _ in range(N_REPEATS)]
    designs = {"nomogram": features, "score alone": features[:, :1], "covariates alone": features[:, 1:]}
    rows = []
    for name, design in list(designs.items())[: 3 if features.shape[1] > 1 else 1]:
        counted = []
        for fold in folds:
            held_out = np.empty(len(outcome))
            for is_out in (fold == k for k in range(N_FOLDS)):
                slopes = fit_cox(design[~is_out], outcome.take(~is_out), penalty=FOLD_PENALTY).coefficients
                if name != "covariates alone":
                    # This fold shaped the others' out-of-fold scores, so a sign learnt from them would leak.
                    slopes[0] = max(slopes[0], MIN_SLOPE)
                held_out[is_out] = design[is_out] @ slopes
            within = Outcome(outcome.time, outcome.event, outcome.strata * N_FOLDS + fold)
            counted.append(count_pairs(held_out, within))
        pairs = Pairs(*np.sum(counted, axis=0))
        if not pairs.comparable.any():
            raise InputError("Too few patients outlive another's event to test a nomogram. Add patients.")
        variance = float(pairs.influence @ pairs.influence)
        limits = interval(pairs.c_index, variance, outcome.n_events, CROSS_VALIDATION_INFLATION)
        rows.append((name, pairs.c_index, *limits))
    return pd.DataFrame(rows, columns=["predictor", "c_index", "ci_low", "ci_high"])
