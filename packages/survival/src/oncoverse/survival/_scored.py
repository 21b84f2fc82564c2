"""Read a score and its two groups, for the analyses that need no follow-up."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.slots import naming
from oncoverse.core.statistics import benjamini_hochberg, contrast, correlate

from ._cohorts import for_cohort, named, read_profiles, table_of
from ._data import Profiles
from ._model import GROUPS, NOT_PATIENTS, Model
from ._one_each import one_tumour_each
from ._outcome import Floats
from ._reports.beside import is_of_cells
from ._reports.scores import Score, column_score, high_of, named_scores
from ._single_cell import holds_cells

MIN_SCORED = 10
MIN_GROUP = 5
_LIKE_CELLS = (
    "the rows look like single cells or spots, and each is tested as a patient, which makes p-values far too "
    "small. Sum each patient's counts first, or compare cells by sample with core.tl.compare_groups."
)


@dataclass(frozen=True)
class Scored:
    """An entry for every row of `data`. `is_high` is 1, 0 or NaN, by the "model" or the "median" `split`.

    `support` is the median share of the model's weight that the data carry, or NaN if that is not known.
    `seen` marks the rows that trained the model, or is None if that is not known.
    """

    name: str
    data: Any
    score: Floats
    is_high: Floats
    split: str
    layer: str | None
    scale: str | None
    not_genes: tuple[str, ...]
    support: float = np.nan
    seen: NDArray[np.bool_] | None = None

    @property
    def clinical(self) -> pd.DataFrame:
        return table_of(self.data)

    def profiles(self, wanted: pd.Index | None = None) -> Profiles:
        with naming(self.name):
            return read_profiles(
                self.data, layer=self.layer, scale=self.scale, not_genes=self.not_genes, wanted=wanted
            )

    def relate(self, values: Any) -> pd.DataFrame:
        """Give a row for each column: its correlation with the score and its contrast, each with FDR."""
        ranked, grouped = correlate(self.score, values), contrast(self.is_high, values)
        for table in (ranked, grouped):
            table["qvalue"] = benjamini_hochberg(table.pvalue)
        return ranked.join(grouped.rename(columns={"pvalue": "group_pvalue", "qvalue": "group_qvalue"}))


def read_scored(cohorts: Any, score: Model | str, *, layer: Any = None, scale: Any = None) -> list[Scored]:
    """`score` is a model or a column. The model's own groups are used if each has five patients.

    Normal tissue and a patient's further samples get NaN, as the tools that read follow-up drop them.
    """
    named_scores([score])  # Refuses anything else.
    cohorts, found = named(cohorts, layer, scale), []
    for name, data in cohorts.items():
        with naming(name):
            found.append(_read(name, data, score, for_cohort(layer, name), for_cohort(scale, name)))
    return found


def _read(name: str, data: Any, source: Model | str, layer: str | None, scale: str | None) -> Scored:
    if isinstance(source, Model):
        found = source.assess(data, layer=layer, scale=scale).of_patients()
        score = Score(found.score, high_of(found.group), found.in_training, found.summary["support"])
    else:
        if source == "risk_score" and source not in table_of(data):
            raise InputError("There is no column 'risk_score'. Run tl.predict first, or name another score.")
        score = column_score(table_of(data), source)
        if is_of_cells(table_of(data), source):
            raise InputError(NOT_PATIENTS)
        # tl.predict, which writes the support, has already told cells from patients.
        if np.isnan(score.support) and holds_cells(data, layer, scale, ["time"]):
            warnings.warn(f"In {name!r}: {_LIKE_CELLS}", OncoverseWarning, stacklevel=4)
    is_used = one_tumour_each(name, table_of(data), ~np.isnan(score.values))
    values, known = np.where(is_used, score.values, np.nan), score.values[is_used]
    if len(known) < MIN_SCORED or np.ptp(known) == 0:
        raise InputError(
            f"{len(known)} samples have a score, of {len(np.unique(known))} different values. At least "
            f"{MIN_SCORED} samples, and a score that varies, are needed."
        )
    is_high, split = np.where(is_used, np.nan if score.is_high is None else score.is_high, np.nan), "model"
    if min((is_high == 1).sum(), (is_high == 0).sum()) < MIN_GROUP:
        is_high, split = above_median(values), "median"
    not_genes = (source,) if isinstance(source, str) else ()
    return Scored(name, data, values, is_high, split, layer, scale, not_genes, score.support, score.seen)


def above_median(values: Floats) -> Floats:
    """Those at the median are low, unless nobody is above it."""
    cut = np.nanmedian(values)
    return np.where(np.isnan(values), np.nan, values > cut if cut < np.nanmax(values) else values >= cut)


def as_groups(is_high: Floats) -> Any:
    return pd.Categorical.from_codes(np.nan_to_num(is_high, nan=-1).astype(int), pd.Index(GROUPS), True)
