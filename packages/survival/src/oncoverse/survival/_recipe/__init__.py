"""The 3S-MMR pipeline, as a method of `tl.fit`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from oncoverse.core.errors import ScaleError

from .._data import Cohort
from .._methods import Plan
from .._moments import moments
from ._features import logger, names_of, require_levels, shared_genes, why_no_pairs
from ._lasso import EmptyStageError, require_events
from ._options import Options
from ._pipeline import Pipeline
from ._recipe_scorer import RecipeScorer

__all__ = ["RecipeScorer", "plan"]

MIN_TRAINING_EVENTS = 5
MIN_MEASURED_SHARE = 0.5


def plan(cohorts: list[Cohort], genes: pd.Index | None, options: Mapping[str, Any], threads: int) -> Plan:
    """Make the choices that see no outcome: the genes, and whether they are paired."""
    settings = Options.read(options)
    for training_set in filter(None, (cohorts[:1], cohorts[1:] if settings.training_sets == 2 else [])):
        require_events(training_set, MIN_TRAINING_EVENTS)
    shared = shared_genes({cohort.name: cohort.profiles for cohort in cohorts}, genes, MIN_MEASURED_SHARE)
    relative = [cohort for cohort in cohorts if cohort.profiles.scale != "levels"]
    if settings.pairs or (settings.pairs is None and not relative):
        require_levels(cohorts)
        return Plan(Pipeline(shared, "pairs", settings, threads))
    form, why = "standardised" if settings.standardise else "unchanged", "pairs=False"
    if form == "unchanged" and len({cohort.profiles.scale for cohort in cohorts}) > 1:
        raise ScaleError(f"{names_of(cohorts)} are on different scales. Leave standardise=True.")
    for cohort in cohorts:  # A constant gene has no z-scores, so it cannot carry over between cohorts.
        shared = shared[moments(cohort.profiles.columns(shared))[1] > 0]
        if shared.empty:
            raise EmptyStageError(f"In {cohort.name!r}: none of the shared genes varies. Give other genes.")
    if settings.pairs is None:
        why = f"in {relative[0].name!r} {why_no_pairs(relative[0].profiles.scale)}"
        logger.warning("The pipeline uses %s genes in place of pairs: %s.", form, why)
    return Plan(Pipeline(shared, form, settings, threads, why))
