"""Score patients with a weight for each gene."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import CoverageError, ScaleError

from .._data import Profiles
from .._outcome import Floats
from .._scorer import RawScores
from .normalise import MIN_RANKED, Matrix, departures, z_scores

MIN_SUPPORT = 0.05
MIN_COHORT = 10
MIN_KEPT_BY_RANKS = 0.6
_SAVED = ("genes", "level", "usual", "gain", "spread", "loading", "weight", "independent", "centre")


@dataclass(frozen=True, eq=False)
class LinearScorer:
    """The first arrays are those of a `Design`.

    `loading` is how each gene moves with the score. `independent` is the share of the score's variance that
    comes from genes varying on their own. `held_out` has the training patients' scores from inner folds.
    """

    KIND: ClassVar[str] = "survival-linear"

    genes: NDArray[np.str_]
    level: Floats
    usual: Floats
    gain: Floats
    spread: Floats
    loading: Floats
    weight: Floats
    independent: float
    centre: float
    members: pd.DataFrame
    held_out: Floats = field(default_factory=lambda: np.empty(0))

    @cached_property
    def genes_read(self) -> pd.Index:
        return pd.Index(self.genes)

    @cached_property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        weights = pd.DataFrame({"gene": self.genes, "weight": self.weight * self.spread})
        pairs = pd.DataFrame({"gene_a": self.genes[:0], "gene_b": self.genes[:0], "weight": np.empty(0)})
        return {"weights": weights[weights.weight != 0], "pairs": pairs, "members": self.members}

    def score(self, profiles: Profiles, reference: str | None = None) -> RawScores:
        features, support, reference = self._read(profiles, reference)
        # Unlike a matrix product, this gives a patient the same bits in any company.
        score = np.einsum("ij,j->i", features, self.weight) * self.make_up(support) - self.centre
        is_scored = support >= MIN_SUPPORT
        shift_sd = (
            self._shift_sd(features[is_scored], support[is_scored]) if reference == "training" else None
        )
        return RawScores(np.where(is_scored, score, np.nan), support, reference, shift_sd)

    def _shift_sd(self, features: Matrix, support: Floats) -> float:
        """Take each gene's mean departure, beyond chance, for an independent bias of the platform."""
        # Twice the expected square, so that a lone patient's own departures do not read as a platform's.
        by_chance = 2 * features.any(axis=0) * self.spread**2 / len(features)
        excess = features.mean(axis=0) ** 2 - by_chance
        return float(np.sqrt(np.maximum(self.weight**2 @ excess, 0)) * self.make_up(support).mean())

    def explain(self, profiles: Profiles, row: int, reference: str | None = None) -> pd.DataFrame:
        features, support, _ = self._read(profiles, reference)
        self._check_support(support[[row]], profiles)
        is_used = (features[row] != 0) & (self.weight != 0)
        used = features[row, is_used]
        return pd.DataFrame(
            {
                "feature": [*self.genes[is_used], "(constant)"],
                "value": [*(used / self.spread[is_used]), 1.0],
                "contribution": [*(used * self.weight[is_used] * self.make_up(support[row])), -self.centre],
            }
        )

    def make_up(self, support: Floats) -> Floats:
        """The slope of the whole score on a part: genes that move together stand in for missing ones."""
        return 1 / (np.maximum(support, MIN_SUPPORT) * (1 - self.independent) + self.independent)

    def support(self, is_measured: NDArray[np.bool_]) -> Floats:
        mass = (self.weight * self.spread) ** 2
        return np.minimum(np.einsum("...j,j->...", is_measured, mass / (mass.sum() or 1)), 1)

    def _read(self, profiles: Profiles, reference: str | None) -> tuple[Matrix, Floats, str]:
        values = profiles.columns(self.genes_read)
        is_measured = ~np.isnan(values)
        self._check_support(self.support(is_measured), profiles)
        if profiles.scale == "zscore" and reference != "cohort":
            values, reference = z_scores(values, is_scaled=True) * self.spread.astype(np.float32), "z-scores"
        elif reference != "cohort" and not (obstacle := self._obstacle(profiles, is_measured.any(axis=0))):
            n = int((~np.isnan(self.level)).sum())
            values[:, :n] = (departures(values[:, :n], self.level[:n]) - self.usual[:n]) * self.gain[:n]
            values[:, n:], reference = np.nan, "training"
        elif reference == "training":
            raise ScaleError(f"Patients cannot be scored one by one: {obstacle}. Use reference='cohort'.")
        elif len(profiles) < MIN_COHORT:
            cause = "reference='cohort' was given" if reference else obstacle
            raise ScaleError(
                f"These patients can only be scored against their cohort, because {cause}. Give at least "
                f"{MIN_COHORT} patients from the same platform together; got {len(profiles)}."
            )
        else:
            values, reference = z_scores(values, is_scaled=False) * self.spread.astype(np.float32), "cohort"
        support = self.support(~np.isnan(values))
        self._check_support(support, profiles)
        return np.nan_to_num(values, copy=False), support, reference

    def _obstacle(self, profiles: Profiles, is_measured: NDArray[np.bool_]) -> str:
        """Say why the order of genes within a patient cannot give the score, if it cannot."""
        if profiles.scale != "levels":
            return "their values are ratios or centred genes, whose order within a patient means nothing"
        is_ranked = is_measured & ~np.isnan(self.level)
        if self.support(~np.isnan(self.level)) < MIN_SUPPORT:
            return "the model was trained on z-scores, ratios or a small panel, which give no usual levels"
        if is_ranked.sum() < MIN_RANKED or self.support(is_ranked) < MIN_SUPPORT:
            return f"only {is_ranked.sum():,} of their genes have a usual level in the model"
        # Ranks lose whatever the measured genes have in common.
        weight, loading = self.weight[is_ranked], self.loading[is_ranked]
        if (weight - weight.mean()) @ loading < MIN_KEPT_BY_RANKS * (weight @ loading):
            return "most of their genes act in one direction, and no others are there to rank them against"
        return ""

    def _check_support(self, support: Floats, profiles: Profiles) -> None:
        if not (support >= MIN_SUPPORT).any():
            genes = self.tables["weights"].gene
            raise CoverageError(
                f"The data have values for {support.max(initial=0):.1%} of the model's weight, and "
                f"{MIN_SUPPORT:.0%} is needed: {genes.isin(profiles.genes).sum():,} of its {len(genes):,} "
                f"genes, which are named as in {list(genes[:3])}, were found. Check the names, or fit again "
                "with genes= set to those that are measured."
            )

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: np.asarray(getattr(self, name)) for name in _SAVED}

    @classmethod
    def restore(cls, arrays: Mapping[str, NDArray[Any]], tables: Mapping[str, pd.DataFrame]) -> Self:
        saved: dict[str, Any] = {name: arrays[name] for name in _SAVED}
        numbers: dict[str, Any] = {name: float(saved.pop(name)) for name in ("independent", "centre")}
        if len({column.shape for column in saved.values()}) != 1:
            raise ValueError("its arrays differ in length")
        return cls(**saved, **numbers, members=tables["members"])
