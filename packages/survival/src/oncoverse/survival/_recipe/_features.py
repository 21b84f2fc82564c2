"""What the learners see: pairs of genes, or genes, read from any cohort."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import CoverageError, InputError, ScaleError

from .._data import Cohort, Profiles
from .._moments import moments
from .._outcome import Floats, Outcome

logger = logging.getLogger("oncoverse")

MIN_REFERENCE = 10  # Patients, to standardise a gene among.
_RELATIVE = {"zscore": "per-gene z-scores", "ratio": "two-colour ratios"}


def outcome_of(cohorts: Sequence[Cohort]) -> Outcome:
    return Outcome.stacked([cohort.outcome for cohort in cohorts])


def names_of(cohorts: Sequence[Cohort]) -> str:
    return ", ".join(repr(cohort.name) for cohort in cohorts)


def why_no_pairs(scale: str) -> str:
    return f"the values are {_RELATIVE[scale]}, on which the order of two genes in a patient means nothing"


def require_levels(cohorts: Sequence[Cohort]) -> None:
    for cohort in cohorts:
        if cohort.profiles.scale != "levels":
            raise ScaleError(
                f"In {cohort.name!r}: {why_no_pairs(cohort.profiles.scale)}. Give expression levels, or use "
                "genes in place of pairs (pairs=False)."
            )


def shared_genes(profiles: dict[str, Profiles], genes: pd.Index | None, least_share: float = 0) -> pd.Index:
    """Sort the genes that every cohort measures, in over `least_share` of its patients."""
    shared = genes
    for place, (name, one) in enumerate(profiles.items()):
        own = one.genes[np.mean(~np.isnan(one.values), axis=0) > least_share]
        found = own if shared is None else shared.intersection(own)
        if not len(found):
            others = ["the genes asked for"] * (genes is not None) + [*map(repr, list(profiles)[:place])]
            wanted = [] if shared is None else list(shared[:3])
            raise CoverageError(
                f"{name!r} shares no measured gene with {' and '.join(others) or 'the others'}: it has names "
                f"such as {list(one.genes[:3])}, against {wanted}. Name the genes by symbol in every cohort."
            )
        shared = found
    assert shared is not None
    if genes is not None and len(lost := genes.difference(shared)):
        logger.warning(
            "%d of the %d genes asked for are not measured in every cohort and are left out, such as %s.",
            *(len(lost), len(genes), ", ".join(lost[:5])),
        )
    return shared.sort_values()


def standardised(values: NDArray[np.floating]) -> Floats:
    """A gene that does not vary has no z-scores, and gets NaN."""
    centre, spread = moments(values, least_share=0)
    return (values - centre) / np.where(spread > 0, spread, np.nan)


def pair_values(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float32]:
    values = (first > second).astype(np.float32)
    values[np.isnan(first) | np.isnan(second)] = np.nan
    return values


@dataclass(frozen=True)
class Features:
    """`table` has `gene_a` and `gene_b`, or `gene`, and each feature's `mean` and `sd` in training.

    `form` is "pairs", "standardised" (genes, within each cohort) or "unchanged" (genes). `scale` is that of
    the training cohorts, or "mixed" if no one mean and `sd` would describe them.
    """

    table: pd.DataFrame
    form: str
    scale: str

    @classmethod
    def of(cls, table: pd.DataFrame, form: str, cohorts: Sequence[Cohort]) -> Features:
        scale = cohorts[0].profiles.scale if len(cohorts) == 1 or form != "standardised" else "mixed"
        features = cls(table.reset_index(drop=True), form, scale)
        features.check(cohorts)
        values = np.vstack([features._raw(cohort.profiles) for cohort in cohorts])
        mean, sd = np.nan_to_num(moments(values, least_share=0))
        return replace(features, table=features.table.assign(mean=mean, sd=sd))

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: NDArray[np.intp]) -> Features:
        return replace(self, table=self.table.iloc[rows].reset_index(drop=True))

    @property
    def names(self) -> pd.Series:
        return self.table.gene_a + " > " + self.table.gene_b if self.form == "pairs" else self.table.gene

    @property
    def genes(self) -> pd.Index:
        return pd.Index(self.table.filter(["gene", "gene_a", "gene_b"]).to_numpy().ravel()).unique()

    @property
    def typical(self) -> Floats:
        """The average training patient, who stands in for what is missing."""
        return np.zeros(len(self)) if self.form == "standardised" else self.table["mean"].to_numpy()

    def _raw(self, profiles: Profiles) -> NDArray[np.float32]:
        if self.form == "pairs":
            return pair_values(*(profiles.columns(self.table[side].array) for side in ("gene_a", "gene_b")))
        return profiles.columns(self.table.gene.array)

    def _check_scale(self, scale: str, where: str = "") -> None:
        if self.form == "pairs" and scale != "levels":
            raise ScaleError(
                f"{where}{why_no_pairs(scale)}, and this model reads gene pairs. Give expression levels, or "
                "fit a model without pairs (pairs=False)."
            )
        if self.form == "unchanged" and scale != self.scale:
            raise ScaleError(
                f"{where}the scale is {scale!r}, and this model reads genes unchanged on the scale "
                f"{self.scale!r}. Give that scale, or fit with standardise=True."
            )

    def check(self, cohorts: Sequence[Cohort]) -> None:
        for cohort in cohorts:
            self._check_scale(cohort.profiles.scale, f"In {cohort.name!r}: ")
            if np.isnan(self._raw(cohort.profiles)).all():
                raise CoverageError(
                    f"{cohort.name!r} measures none of the {len(self):,} features, such as "
                    f"{list(self.names[:3])}. Screen only the genes that all the cohorts share (genes=)."
                )

    def in_training(self, cohorts: Sequence[Cohort]) -> NDArray[np.floating]:
        """Give patients by features, with nothing missing."""
        parts = [self._raw(cohort.profiles) for cohort in cohorts]
        return self.filled(
            np.vstack([standardised(one) if self.form == "standardised" else one for one in parts])
        )

    def filled(self, values: NDArray[np.floating]) -> NDArray[np.float32]:
        return np.where(
            np.isnan(values), self.typical.astype(np.float32), values.astype(np.float32, copy=False)
        )

    def read(self, profiles: Profiles, reference: str | None) -> tuple[NDArray[np.floating], str]:
        """Give new patients by features, with NaN where missing, and the reference used."""
        allowed = (None, "training", "cohort")[: 3 if self.form == "standardised" else 2]
        if reference not in allowed:
            raise InputError(f"reference={reference!r} does not apply to this model. Use one of {allowed}.")
        self._check_scale(profiles.scale, "In these data ")
        values = self._raw(profiles)
        if self.form != "standardised":
            return values, "training"
        if reference != "training" and len(profiles) >= MIN_REFERENCE:
            return standardised(values), "cohort"
        if reference != "cohort" and profiles.scale == "zscore":
            return values, "z-scores"
        if reference == "training" and profiles.scale == self.scale:
            sd = self.table.sd.to_numpy()
            return (values - self.table["mean"].to_numpy()) / np.where(sd > 0, sd, np.nan), "training"
        alone = ", or reference='training' if they are from the platform of the first training cohort"
        raise ScaleError(
            f"This model reads each gene against the rest of its cohort, and got {len(profiles)} patients "
            f"with reference={reference!r}. Give z-scores, or {MIN_REFERENCE} or more patients of one study "
            f"with reference='cohort'{alone * (profiles.scale == self.scale)}."
        )
