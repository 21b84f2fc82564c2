"""A fitted model: its scores, its estimate of its own accuracy, and its file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from oncoverse.core.errors import InputError, ModelFileError
from oncoverse.core.model_tables import read_tables, with_tables
from oncoverse.core.modelfile import ModelFile

from ._arrays import arrays_under, named_arrays
from ._cohorts import dropped_rows, for_cohort, read_patients, read_profiles, table_of
from ._combination import Combination
from ._covariates import Covariate
from ._cox import Baseline
from ._data import Profiles
from ._fingerprints import Fingerprints, has_training_totals
from ._input.scale import may_be_zscores
from ._outcome import Floats
from ._scorer import Scorer
from ._single_cell import holds_cells, score_cells

GROUPS = ("low", "high")
NOT_PATIENTS = (
    "These rows look like single cells or spots, and this analysis is about patients. Sum each patient's "
    "counts first, or compare cells by sample with core.tl.compare_groups. If they are shallow bulk "
    "libraries, score them with reference='training'."
)
FOLLOW_UP_OPTIONS = ("time_key", "event_key", "time_unit", "event_value")
_OWN_TABLES = ("validation", "cohorts")


@dataclass(frozen=True)
class Prediction:
    """For each row: the risk score or NaN, the share of the model behind it, and if it was trained on.

    Only cells and spots have a `depth`. Their scores are relative, and not log hazard ratios.
    """

    score: Floats
    support: Floats
    in_training: NDArray[np.bool_]
    n_imputed: NDArray[np.int64]
    summary: dict[str, Any]
    depth: Floats | None = None

    @property
    def group(self) -> pd.Categorical[str]:
        codes = np.where(np.isnan(self.score), -1, self.score > 0)
        return pd.Categorical.from_codes(codes, pd.Index(GROUPS), ordered=True)

    def of_patients(self) -> Prediction:
        """Refuse cells, whose scores are no log hazard ratios and whose rows are not independent."""
        if self.depth is not None:
            raise InputError(NOT_PATIENTS)
        return self


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A prognostic model, from :func:`oncoverse.survival.tl.fit` or :meth:`load`.

    A risk score is the natural log of the hazard ratio against the median training patient. Above 0 is high
    risk.

    Attributes
    ----------
    method
        The method that fitted it.
    c_index, c_index_interval
        Harrell's C in patients who were held out of every step of the fit, and its 95% interval.
    validation
        That estimate for each cohort, and with each whole cohort left out where the method allows.
    cohorts
        The training cohorts, with their scale and their numbers of patients, events and dropped samples.
    dropped
        Each dropped sample and why. A saved model names no sample, so there it is empty.
    held_out
        For each training cohort, its patients' risk scores from the folds that did not see them. Use these,
        and not `tl.predict`, to draw or test the training cohorts. Empty in a saved model.
    params
        The options of the fit.
    """

    method: str
    c_index: float
    c_index_interval: tuple[float, float]
    validation: pd.DataFrame
    cohorts: pd.DataFrame
    dropped: pd.DataFrame
    held_out: Mapping[str, pd.Series]
    params: Mapping[str, Any]
    scorer: Scorer
    combination: Combination
    baseline: Baseline | None
    fingerprints: Fingerprints

    def __repr__(self) -> str:
        low, high = self.c_index_interval
        return (
            f"Survival model {self.method!r}: {len(self.genes):,} genes, trained on "
            f"{self.cohorts.n_patients.sum():,} patients of {', '.join(self.cohorts.cohort)}. "
            f"Held-out C {self.c_index:.3f} ({low:.3f} to {high:.3f})."
        )

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        """What the method found at each of its stages."""
        return self.scorer.tables

    @property
    def weights(self) -> pd.DataFrame:
        """Each gene's weight, the largest first. A positive one is harmful."""
        table = self.tables["weights"]
        return table.sort_values("weight", key=np.abs, ascending=False, kind="stable", ignore_index=True)

    @property
    def genes(self) -> list[str]:
        """The genes that carry weight, the largest first."""
        return self.weights.gene.tolist()

    @property
    def pairs(self) -> pd.DataFrame:
        """The gene pairs, each 1 where `gene_a` is above `gene_b`. Empty for a model without pairs."""
        return self.tables["pairs"].copy()

    @property
    def covariates(self) -> list[Covariate]:
        return self.combination.covariates

    @property
    def coefficients(self) -> pd.Series:
        """The log hazard ratio for a standard deviation of the expression score, and each clinical term."""
        return self.combination.named()

    def _keys(self, option: str) -> list[str]:
        key = self.params[option]
        return list(key.values()) if isinstance(key, dict) else [key]

    @property
    def _not_genes(self) -> list[str]:
        return [*(one.name for one in self.covariates), *self._keys("time_key"), *self._keys("event_key")]

    def _is_for_cells(self, data: Any, layer: str | None, scale: str | None, reference: str | None) -> bool:
        if reference not in (None, "training", "cohort", "cells"):
            raise InputError(
                f"reference={reference!r} is not known. Use 'training', 'cohort', 'cells' or None."
            )
        return reference == "cells" if reference else holds_cells(data, layer, scale, self._keys("time_key"))

    def _read(self, data: Any, layer: str | None, scale: str | None) -> Profiles:
        wanted = self.scorer.genes_read.union(self.fingerprints.all_genes)
        profiles = read_profiles(data, layer=layer, scale=scale, not_genes=self._not_genes, wanted=wanted)
        if scale is None and (self.cohorts.scale == "zscore").all() and may_be_zscores(profiles):
            return replace(profiles, scale="zscore")
        return profiles

    def assess(
        self,
        data: Any,
        *,
        layer: str | None = None,
        scale: str | None = None,
        reference: str | None = None,
        n_jobs: int | None = None,
    ) -> Prediction:
        """Score every row of one AnnData or DataFrame. :func:`oncoverse.survival.tl.predict` stores this."""
        if self._is_for_cells(data, layer, scale, reference):
            return self._assess_cells(data, layer, scale, n_jobs)
        profiles = self._read(data, layer, scale)
        raw = self.scorer.score(profiles, reference)
        terms, n_imputed = self.combination.terms(raw.score, table_of(data))
        genes = self.tables["weights"].gene
        summary = {
            "scale": profiles.scale,
            "reference": raw.reference,
            "n_genes": len(genes),
            "n_genes_found": int((profiles.genes.get_indexer(pd.Index(genes)) >= 0).sum()),
            "support": float(np.median(raw.support)),
        }
        if raw.shift_sd is not None:
            summary["shift_sd"] = raw.shift_sd * self.combination.coefficients[0]
        score = terms.sum(axis=1) - self.combination.centre
        return Prediction(score, raw.support, self._in_training(data, profiles), n_imputed, summary)

    def _assess_cells(
        self, data: Any, layer: str | None, scale: str | None, n_jobs: int | None
    ) -> Prediction:
        n_cells = len(table_of(data))
        cells = score_cells(
            data, self.scorer, layer=layer, scale=scale, not_genes=self._not_genes, n_jobs=n_jobs
        )
        summary = cells.summary
        if self.covariates:
            summary |= {"covariates_left_out": ", ".join(one.name for one in self.covariates)}
        support, none = np.full(n_cells, summary["support"]), np.zeros(n_cells, np.int64)
        return Prediction(cells.score, support, none.astype(bool), none, summary, cells.depth)

    def _in_training(self, data: Any, profiles: Profiles) -> NDArray[np.bool_]:
        is_known, known = self.fingerprints.recognise(profiles), self.cohorts
        is_as_large = known.n_patients.le(len(profiles)) & (known.n_patients + known.n_dropped).ge(
            len(profiles)
        )
        for name in [] if is_known.any() else known.cohort[is_as_large]:
            options = {key: for_cohort(self.params[key], name) for key in FOLLOW_UP_OPTIONS}
            with suppress(InputError):  # Patients to be scored need no follow-up.
                patients = read_patients(name, data, **{k: v for k, v in options.items() if v is not None})
                is_known[patients.rows] |= has_training_totals(patients.outcome, known)
        return is_known

    def explain(
        self,
        data: Any,
        patient: str | None = None,
        *,
        layer: str | None = None,
        scale: str | None = None,
        reference: str | None = None,
    ) -> pd.DataFrame:
        """Split one patient's risk score into what each gene, pair and covariate adds, the largest first.

        `patient` names a row of `data`, and may be left out if there is one. The other options are those of
        :func:`oncoverse.survival.tl.predict`. The column `contribution` sums to the score.
        """
        if self._is_for_cells(data, layer, scale, reference):
            raise InputError(
                "explain splits a patient's score, and these rows are cells or spots. Sum their counts by "
                "sample first, or pass reference='training' if they are bulk samples."
            )
        profiles = self._read(data, layer, scale)
        rows = (
            np.arange(len(profiles)) if patient is None else np.flatnonzero(profiles.samples == str(patient))
        )
        if len(rows) != 1:
            raise InputError(
                f"patient={patient!r} names {len(rows)} rows, not one. Rows are named as in "
                f"{list(profiles.samples[:3])}."
            )
        genes = self.scorer.explain(profiles, int(rows[0]), reference)
        clinical = table_of(data).iloc[rows]
        parts = [
            genes.assign(contribution=genes.contribution * self.combination.coefficients[0]),
            self.combination.explain(clinical),
        ]
        by_feature = pd.concat(parts).groupby("feature", sort=False, as_index=False)
        table = by_feature.agg({"value": "first", "contribution": "sum"})  # Both parts have a constant.
        return table.sort_values(
            "contribution", key=np.abs, ascending=False, kind="stable", ignore_index=True
        )

    def survival(self, risk_score: ArrayLike, days: ArrayLike) -> Floats:
        """Give the chance of being free of the event, scores by days. NaN past the training follow-up."""
        if self.baseline is None:
            raise InputError(
                f"The unit of time is not known in {list(self.cohorts.cohort[~self.cohorts.in_days])}, so "
                "the model gives no survival probabilities. Fit it again with time_unit='days', 'months' or "
                "'years'."
            )
        return self.baseline.survival(risk_score, days)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as arrays and JSON, whole or not at all."""
        arrays = named_arrays(
            scorer=self.scorer.arrays(),
            fingerprints=asdict(self.fingerprints),
            baseline=asdict(self.baseline) if self.baseline else {},
        )
        metadata = {name: getattr(self, name) for name in ("method", "c_index", "c_index_interval", "params")}
        metadata["combination"] = asdict(self.combination)
        tables = {**self.tables, **{name: getattr(self, name) for name in _OWN_TABLES}}
        with_tables(ModelFile(self.scorer.KIND, arrays, metadata), tables).save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        """Open a saved model. This runs no code from the file."""
        from ._methods import scorers

        kinds = scorers()
        file = ModelFile.load(path, kind=tuple(kinds))

        part = partial(arrays_under, file.arrays)

        try:
            tables, metadata = read_tables(file), file.metadata
            low, high = metadata["c_index_interval"]
            return cls(
                metadata["method"],
                metadata["c_index"],
                (low, high),
                tables.pop("validation"),
                tables.pop("cohorts"),
                dropped_rows([]),
                {},
                metadata["params"],
                kinds[file.kind].restore(part("scorer"), tables),
                Combination.restore(metadata["combination"]),
                Baseline(**part("baseline")) if part("baseline") else None,
                Fingerprints(**part("fingerprints")),
            )
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise ModelFileError(
                f"{path} is not a whole survival model ({error!r}). Save it again."
            ) from error
