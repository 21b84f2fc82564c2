"""Estimate a method's accuracy by training all of it again without the patients that it is scored on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from oncoverse.core.cluster import cluster_map, in_worker, n_slots
from oncoverse.core.compute import ordered_map
from oncoverse.core.errors import InputError, ScaleError
from oncoverse.core.slots import naming

from ._combination import Combination
from ._concordance import Pairs, count_pairs
from ._covariates import Covariate
from ._data import Cohort
from ._methods import Plan
from ._outcome import Floats, Outcome
from ._scorer import NothingLearntError

N_FOLDS = 5
# In cross-validation each pair of patients meets twice, once in training and once in the test, which doubles
# the variance when there is no signal.
CROSS_VALIDATION_INFLATION = np.sqrt(2)


@dataclass(frozen=True)
class Validation:
    """`held_out` is each patient's raw score, in the first split, from the model that did not see them."""

    held_out: Floats
    table: pd.DataFrame


def n_fits(plan: Plan, n_cohorts: int) -> int:
    return plan.n_repeats * N_FOLDS + n_cohorts * (plan.leaves_cohorts_out and n_cohorts > 1)


def validate(
    plan: Plan, cohorts: list[Cohort], covariates: list[Covariate], seed: int, tick: Callable[[], object]
) -> Validation:
    outcome = Outcome.stacked([cohort.outcome for cohort in cohorts])
    rng = np.random.default_rng(seed)
    folds = [outcome.folds(N_FOLDS, rng) for _ in range(plan.n_repeats)]
    tests = [(fold == k, False) for fold in folds for k in range(N_FOLDS)]
    if leaves_cohorts_out := plan.leaves_cohorts_out and len(cohorts) > 1:
        tests += [(outcome.strata == place, True) for place in range(len(cohorts))]

    def score(test: tuple[NDArray[np.bool_], bool]) -> tuple[Floats, Floats] | None:
        is_out, is_whole_cohort = test
        try:
            return _score_held_out(_for_this_slot(plan), cohorts, covariates, is_out, seed)
        except InputError:
            if not is_whole_cohort:
                raise
            return None  # The other cohorts give no model that can score it, so it gets no row.

    found = []
    for result in (cluster_map if _sends_whole_folds(plan) else ordered_map)(score, tests, plan.fits_at_once):
        found.append(result)
        tick()
    splits, counted, results = [], [], iter(found)
    for fold in folds:
        scores = np.empty((2, len(outcome)))
        for k in range(N_FOLDS):
            scores[:, fold == k] = next(results)
        splits.append(scores[0])
        # Scores from different folds come from different models, and pooling them biases C downward.
        within = Outcome(outcome.time, outcome.event, outcome.strata * N_FOLDS + fold)
        counted.append(count_pairs(scores[1], within))
    pairs = Pairs(*np.sum(counted, axis=0))
    rows = _summarise("cross-validation", cohorts, outcome, pairs, CROSS_VALIDATION_INFLATION)
    if not rows:
        raise InputError(
            f"Too few patients of {[cohort.name for cohort in cohorts]} outlive another's event to test a "
            "model. Check the times and the events."
        )
    if leaves_cohorts_out:
        each = [
            np.zeros((2, len(cohort))) if result is None else count_pairs(result[1], cohort.outcome)
            for cohort, result in zip(cohorts, results, strict=True)
        ]
        pairs = Pairs(*np.hstack(each))
        rows += _summarise("cohort left out", cohorts, outcome, pairs, 1.0)
    return Validation(splits[0], pd.DataFrame(rows))


def _sends_whole_folds(plan: Plan) -> bool:
    """A pipeline has tasks of its own, which fill more slots than its folds, and keep shared stages here."""
    if not hasattr(plan.train, "threads"):
        return True
    return getattr(plan.train, "memory", None) is None and n_slots() <= N_FOLDS


def _for_this_slot(plan: Plan) -> Plan:
    train: Any = plan.train
    return (
        replace(plan, train=replace(train, threads=1)) if in_worker() and hasattr(train, "threads") else plan
    )


def _score_held_out(
    plan: Plan, cohorts: list[Cohort], covariates: list[Covariate], is_out: NDArray[np.bool_], seed: int
) -> tuple[Floats, Floats]:
    """Give the raw and the final scores of the patients left out. Those who cannot be scored are tied."""
    masks = np.split(is_out, np.cumsum([len(cohort) for cohort in cohorts])[:-1])
    parts = list(zip(cohorts, masks, strict=True))
    training = [cohort.take(~mask) for cohort, mask in parts if not mask.all()]
    try:
        scorer = plan.train(training, seed)
    except NothingLearntError:
        return np.zeros(is_out.sum()), np.zeros(is_out.sum())
    raws = []
    for cohort, mask in parts:
        if mask.any():
            with naming(cohort.name):
                try:
                    raws.append(scorer.score(cohort.profiles.take(mask), "training").score)
                except ScaleError:  # Relative data are read against their whole cohort, without its outcomes.
                    raws.append(scorer.score(cohort.profiles).score[mask])
    raw = np.nan_to_num(np.concatenate(raws))
    if not covariates:
        return raw, raw
    outcome = Outcome.stacked([cohort.outcome for cohort in training])
    clinical = clinical_of(cohorts, [covariate.name for covariate in covariates])
    combination = Combination.fit(scorer.held_out, clinical[~is_out], covariates, outcome)  # type: ignore[attr-defined]
    return raw, combination.score(raw, clinical[is_out])


def clinical_of(cohorts: list[Cohort], names: list[str]) -> pd.DataFrame:
    return pd.concat([cohort.clinical.reindex(columns=names) for cohort in cohorts], ignore_index=True)


def interval(c_index: float, variance: float, n_events: float, inflation: float) -> Floats:
    """The variance has a floor, since the jackknife finds none when luck ranks a few events rightly."""
    tempered = (c_index * n_events + 1) / (n_events + 2)
    error = np.sqrt(max(variance, tempered * (1 - tempered) / (3 * n_events)))
    reach = stdtrit(max(n_events - 1, 1), 0.975) * inflation * error
    return np.clip([c_index - reach, c_index + reach], 0, 1)


def _summarise(
    scheme: str, cohorts: list[Cohort], outcome: Outcome, pairs: Pairs, inflation: float
) -> list[dict[str, object]]:
    """Give a row for all the cohorts, weighted by their events, and then one for each."""
    found = {}
    for place, cohort in enumerate(cohorts):
        own = Pairs(*(counts[outcome.strata == place] for counts in pairs))
        if own.comparable.any():
            found[cohort.name] = (
                own.c_index,
                own.influence @ own.influence,
                len(cohort),
                cohort.outcome.n_events,
            )
    if not found:
        return []
    c_index, variance, n_patients, n_events = np.array(list(found.values())).T
    weight = n_events / n_events.sum()
    pooled = weight @ c_index, weight**2 @ variance, n_patients.sum(), n_events.sum()
    rows = []
    for name, (c, var, n, events) in [("(all)", pooled), *found.items()]:
        low, high = interval(c, float(var), events, inflation)
        sizes = {"n_patients": int(n), "n_events": int(events)}
        rows.append({"scheme": scheme, "cohort": name, **sizes, "c_index": c, "ci_low": low, "ci_high": high})
    return rows
