"""Stage 2 of the 3S-MMR pipeline."""

from typing import Any

from oncoverse.core.compute import thread_count
from oncoverse.core.options import check_sizes

from .._cohorts import ByCohort, read_cohorts
from .._recipe._lasso import Lasso
from .._recipe._options import Options
from .._recipe._ranking import Ranking, rank
from .._reports.tables import check_result


def rank_learners(
    cohorts: Any,
    lasso: Lasso,
    *,
    n_folds: int = 10,
    time_key: ByCohort[str] = "time",
    event_key: ByCohort[str] = "event",
    time_unit: ByCohort[str] | None = None,
    event_value: Any = None,
    layer: ByCohort[str] | None = None,
    scale: ByCohort[str] | None = None,
    rng: int = 0,
    n_jobs: int | None = None,
) -> Ranking:
    """Cross-validate the 47 learners of the 3S-MMR pipeline on a lasso's features, and rank them by C.

    Parameters
    ----------
    cohorts
        Training set 2: one cohort, or several as strata. The C of the best learner is optimistic, and all of
        them are if these patients also chose the features.
    lasso
        The result of :func:`oncoverse.survival.tl.lasso`.
    n_folds
        The number of folds, or the number of events if that is smaller.
    time_key, event_key, time_unit, event_value, layer, scale
        How to read the cohorts, as in :func:`oncoverse.survival.tl.fit`.
    rng
        The seed of the folds and the learners.
    n_jobs
        The number of threads.

    Returns
    -------
    The table of `learners`, labelled m1 to m47 from the best, and every fold's models for the next stage.
    """
    check_result(lasso, Lasso, "tl.lasso")
    options, threads = Options(n_folds=n_folds), thread_count(n_jobs)
    check_sizes(0, rng=rng)
    read = read_cohorts(
        cohorts,
        time_key=time_key,
        event_key=event_key,
        time_unit=time_unit,
        event_value=event_value,
        layer=layer,
        scale=scale,
    )
    return rank(read, lasso, options.n_folds, rng, threads)
