"""Stage 3 of the 3S-MMR pipeline."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from oncoverse.core.compute import thread_count
from oncoverse.core.options import check_sizes

from .._cohorts import ByCohort, for_cohort, read_cohorts, read_profiles
from .._recipe._ensemble import stack
from .._recipe._options import Options
from .._recipe._ranking import Ranking
from .._recipe._recipe_scorer import RecipeScorer
from .._reports.tables import check_result


@dataclass(frozen=True, repr=False, eq=False)
class Search:
    """The result of :func:`oncoverse.survival.tl.search_learners`.

    Attributes
    ----------
    learners
        The ranking, and whether each learner `is_chosen`.
    progress
        For each `generation`: `best_c_index` and `mean_c_index` out of bag, the best subset's `n_learners`
        and its `best_share` of the population, and `n_subsets_tried` so far. These patients chose the
        features and the subset, so this C is far above what new patients will show.
    """

    learners: pd.DataFrame
    progress: pd.DataFrame
    scorer: RecipeScorer
    not_genes: tuple[str, ...]

    def __repr__(self) -> str:
        return (
            f"Ensemble of {self.learners.is_chosen.sum()} learners on {len(self.scorer.features)} features."
        )

    def predict(
        self, data: Any, *, reference: str | None = None, layer: str | None = None, scale: str | None = None
    ) -> pd.Series:
        """Score an AnnData or DataFrame, in standard deviations from the median patient of training set 1."""
        wanted = self.scorer.genes_read
        profiles = read_profiles(data, layer=layer, scale=scale, not_genes=self.not_genes, wanted=wanted)
        return pd.Series(self.scorer.score(profiles, reference).score, profiles.samples, name="score")


def search_learners(
    cohorts: Any,
    ranking: Ranking,
    *,
    ensemble: str = "search",
    selection: str = "rank",
    population: int = 50,
    generations: int = 100,
    crossover: float = 0.8,
    mutation: float | None = None,
    n_mutated: int = 1,
    n_trees: int = 100,
    min_leaf: int | None = None,
    time_key: ByCohort[str] = "time",
    event_key: ByCohort[str] = "event",
    time_unit: ByCohort[str] | None = None,
    event_value: Any = None,
    layer: ByCohort[str] | None = None,
    scale: ByCohort[str] | None = None,
    rng: int = 0,
    n_jobs: int | None = None,
) -> Search:
    """Search genetically for the learners that a survival forest stacks best, and grow that forest.

    Parameters
    ----------
    cohorts
        Training set 1: one cohort, or several as strata.
    ranking
        The result of :func:`oncoverse.survival.tl.rank_learners`.
    ensemble
        "search", or a baseline without it: "all" stacks every learner, and "top5" and "top10" average the
        best.
    selection
        How parents are drawn: by linear "rank", by "roulette" in proportion to C, or by a "tournament" of
        two.
    population, generations
        The number of subsets in a generation, and the number of generations.
    crossover
        The chance that two parents swap their learners past a random point of the ranking.
    mutation, n_mutated
        The chance that a child mutates, by default 1 / `population`, and how many learners then go in or out.
    n_trees, min_leaf
        The forest's trees, and its leaf size: by default 30, or a fifth of the patients if that is smaller.
    time_key, event_key, time_unit, event_value, layer, scale
        How to read the cohorts, as in :func:`oncoverse.survival.tl.fit`.
    rng
        The seed of the search and the forest.
    n_jobs
        The number of threads.

    Returns
    -------
    The chosen `learners`, the search's `progress`, and a method `predict`. For a model that has an honest
    estimate of its accuracy and can be saved, run the same stages by :func:`oncoverse.survival.tl.fit`.
    """
    check_result(ranking, Ranking, "tl.rank_learners")
    options = Options(
        ensemble=ensemble,
        selection=selection,
        population=population,
        generations=generations,
        crossover=crossover,
        mutation=mutation,
        n_mutated=n_mutated,
        n_trees=n_trees,
        min_leaf=min_leaf,
    )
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
    stacking = stack(read, ranking, options, rng, thread_count(n_jobs))
    scorer = RecipeScorer.of(read, ranking.features, stacking)
    keys = tuple(for_cohort(key, cohort.name) for cohort in read for key in (time_key, event_key))
    return Search(stacking.learners, stacking.progress, scorer, keys)
