"""How far cohorts stand apart, in their genes and in their gene pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.options import check_sizes
from oncoverse.core.slots import naming

from .._cohorts import ByCohort, asked_genes, for_cohort, named, read_profiles
from .._moments import moments
from .._outcome import Floats
from .._recipe._features import logger, pair_values, shared_genes, standardised, why_no_pairs
from .._recipe._options import Options

MAX_FEATURES = 20_000
N_DRAWS = 30  # Batches of random pairs, to find enough that are within the frequency.


@dataclass(frozen=True, eq=False)
class CohortPCA:
    """The result of :func:`oncoverse.survival.tl.cohort_pca`.

    Attributes
    ----------
    scores
        `PC1` and `PC2` of each `sample` of each `cohort`, in each `view`.
    variance
        For each `view`: `n_features`, and the share of all the variance that `PC1`, `PC2` and `cohort`
        explain.
    """

    scores: pd.DataFrame
    variance: pd.DataFrame


def cohort_pca(
    cohorts: Any,
    *,
    genes: Sequence[str] | None = None,
    n_features: int = 2000,
    frequency: tuple[float, float] = (0.2, 0.8),
    time_key: ByCohort[str] = "time",
    event_key: ByCohort[str] = "event",
    layer: ByCohort[str] | None = None,
    scale: ByCohort[str] | None = None,
    rng: int = 0,
) -> CohortPCA:
    """Find two principal components of the cohorts together: on "genes", "pairs" and "standardised" genes.

    Standardising within each cohort removes the differences of means by construction, real ones too. Cohorts
    of z-scores or ratios are left out of the view of pairs. No follow-up is needed.

    Parameters
    ----------
    cohorts
        Two or more.
    genes
        By default those that every cohort measures in over half of its samples. A missing value counts as its
        cohort's mean.
    n_features
        If there are more genes, or more pairs, draw this many at random. At most 20,000.
    frequency
        Use the pairs that are 1 in this share of the first cohort, as the pipeline does.
    time_key, event_key
        Columns of a DataFrame that are not genes.
    layer, scale
        How to read the cohorts, as in :func:`oncoverse.survival.tl.fit`.
    rng
        The seed of the draws.

    Returns
    -------
    The samples' `scores`, and the shares of `variance`, in long tables.
    """
    check_sizes(3, n_features=n_features)
    check_sizes(0, rng=rng)
    low, high = Options(frequency=frequency).frequency
    profiles = {}
    for name, data in named(cohorts, layer, scale, time_key, event_key).items():
        with naming(name):
            own_layer, own_scale, *keys = (
                for_cohort(one, name) for one in (layer, scale, time_key, event_key)
            )
            profiles[name] = read_profiles(data, layer=own_layer, scale=own_scale, not_genes=keys)
    shared = shared_genes(profiles, asked_genes(genes), 0.5)
    if len(profiles) < 2 or len(shared) < 3 or n_features > MAX_FEATURES:
        raise InputError(
            f"The PCA needs two or more cohorts, three shared genes, and n_features of at most "
            f"{MAX_FEATURES:,}; got {list(profiles)}, {len(shared):,} genes and n_features={n_features:,}."
        )
    random = np.random.default_rng(rng)
    drawn = shared[np.sort(random.permutation(len(shared))[:n_features])]
    values = {name: one.columns(drawn) for name, one in profiles.items()}
    levels = {name: part for name, part in values.items() if profiles[name].scale == "levels"}
    for name in [name for name in values if name not in levels]:
        logger.warning("%r is left out of the view of pairs: %s.", name, why_no_pairs(profiles[name].scale))
    views: dict[str, Any] = {"genes": values}
    if len(levels) > 1:
        first, second = _draw_pairs(next(iter(levels.values())), n_features, low, high, random)
        if len(first) > 2:
            views["pairs"] = {
                name: pair_values(part[:, first], part[:, second]) for name, part in levels.items()
            }
    views["standardised"] = {name: standardised(part) for name, part in values.items()}
    scores, variance = [], []
    for view, parts in views.items():
        components, shares = _components(list(parts.values()))
        labels = [(view, name, sample) for name in parts for sample in profiles[name].samples]
        table = pd.DataFrame(labels, columns=["view", "cohort", "sample"])
        scores.append(table.assign(PC1=components[:, 0], PC2=components[:, 1]))
        variance.append((view, next(iter(parts.values())).shape[1], *shares))
    columns = ["view", "n_features", "PC1", "PC2", "cohort"]
    return CohortPCA(pd.concat(scores, ignore_index=True), pd.DataFrame(variance, columns=columns))


def _draw_pairs(
    values: NDArray[np.float32], n_pairs: int, low: float, high: float, random: np.random.Generator
) -> NDArray[np.intp]:
    n_genes = values.shape[1]
    numbers = random.choice(n_genes**2, min(n_genes**2, 2 * N_DRAWS * n_pairs), replace=False)
    candidates = np.array(np.divmod(numbers, n_genes))
    kept, values = [], np.asfortranarray(values)  # Whole columns are read.
    for first, second in np.array_split(candidates[:, candidates[0] < candidates[1]], N_DRAWS, axis=1):
        share = moments(pair_values(values[:, first], values[:, second]), least_share=0)[0]
        kept.append(np.array([first, second])[:, (low <= share) & (share <= high)])
        if sum(part.shape[1] for part in kept) >= n_pairs:
            break
    return np.hstack(kept)[:, :n_pairs]


def _components(parts: list[NDArray[np.floating]]) -> tuple[Floats, Floats]:
    """Give the scores, and the shares of the variance in each component and between the parts."""
    from scipy.sparse.linalg import svds

    means = np.nan_to_num([moments(part, least_share=0)[0] for part in parts])
    sizes = np.array([len(part) for part in parts])
    centre = sizes @ means / sizes.sum()
    centred = np.vstack(
        [np.where(np.isnan(part), mean, part) for part, mean in zip(parts, means, strict=True)]
    )
    centred -= centre
    if not (total := np.vdot(centred, centred)) or len(centred) < 3:
        return np.zeros((len(centred), 2)), np.full(3, np.nan)
    left, singular, _ = svds(centred, 2, rng=0)
    scores = (left * singular)[:, ::-1]
    scores *= np.sign(scores[np.abs(scores).argmax(axis=0), [0, 1]])
    return scores, np.append(singular[::-1] ** 2, sizes @ np.sum((means - centre) ** 2, axis=1)) / total
