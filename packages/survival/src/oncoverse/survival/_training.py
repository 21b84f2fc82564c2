"""From cohorts to a model: validate the method, train it on everyone, and fix the scale of its scores."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from oncoverse.core.compute import progress

from ._cohorts import dropped_rows
from ._combination import Combination
from ._covariates import Covariate
from ._cox import Baseline
from ._data import Cohort
from ._fingerprints import Fingerprints
from ._methods import Plan
from ._model import Model
from ._outcome import Outcome
from ._validation import clinical_of, n_fits, validate


def train_model(
    method: str, plan: Plan, cohorts: list[Cohort], covariates: list[Covariate], params: Mapping[str, Any]
) -> Model:
    # Work is spread over our own threads, and sums then do not depend on their number.
    with threadpool_limits(1, "blas"), progress(total=1 + n_fits(plan, len(cohorts)), unit="fit") as bar:
        scorer = plan.train(cohorts, params["rng"])
        bar.update()
        validation = validate(plan, cohorts, covariates, params["rng"], bar.update)
    outcome = Outcome.stacked([cohort.outcome for cohort in cohorts])
    clinical = clinical_of(cohorts, [covariate.name for covariate in covariates])
    combination = Combination.fit(validation.held_out, clinical, covariates, outcome)
    held_out = combination.score(validation.held_out, clinical)
    pooled = validation.table.iloc[0]
    return Model(
        method,
        float(pooled.c_index),
        (float(pooled.ci_low), float(pooled.ci_high)),
        validation.table,
        pd.DataFrame(map(_describe, cohorts)),
        dropped_rows(cohorts),
        {
            cohort.name: pd.Series(
                held_out[outcome.strata == place], cohort.profiles.samples, name="risk_score"
            )
            for place, cohort in enumerate(cohorts)
        },
        params,
        scorer,
        combination,
        Baseline.fit(held_out, outcome) if all(cohort.in_days for cohort in cohorts) else None,
        Fingerprints.of([cohort.profiles for cohort in cohorts], pd.Index(scorer.tables["weights"].gene)),
    )


def _describe(cohort: Cohort) -> dict[str, object]:
    return {
        "cohort": cohort.name,
        "scale": cohort.profiles.scale,
        "n_genes": len(cohort.profiles.genes),
        "n_patients": len(cohort),
        "n_events": cohort.outcome.n_events,
        "n_dropped": len(cohort.dropped),
        "in_days": cohort.in_days,
        "total_time": float(cohort.outcome.time.sum()),
    }
