from __future__ import annotations

import logging
from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.expression import rna_of
from oncoverse.core.slots import MISSING, check_new_key, few_groups, given
from oncoverse.core.statistics import benjamini_hochberg

from .._calls import MALIGNANT, UNCERTAIN
from .._outcomes import read_outcomes
from .._trend import comparable, rank_trend

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
MEASURES = ("malignant_share", "mean_score")
MAX_STAGES = 12


def progression(
    adata: AnnData,
    stage_key: str,
    *,
    order: Sequence[str],
    sample_key: str,
    patient_key: str | None = None,
    min_cells: int = 20,
    key: str = "malignancy",
    threshold: float | None = None,
    key_added: str = "progression",
    rng: int | np.random.Generator | None = 0,
) -> None:
    """Test whether malignancy changes across ordered stages of disease, by sample and not by cell.

    Shares are of the cells given, so subset to the epithelium first, or a stage with more immune cells will
    look less malignant. See :doc:`/evaluation`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    stage_key, order
        The column of `obs` that holds stages, and two to twelve of its values, earliest first. Cells of
        other stages are left out.
    sample_key
        The column of samples. Each must lie in one stage.
    patient_key
        The column of patients: give it whenever a patient has several samples. Those of one stage are
        averaged, and a patient seen in several stages is compared with themselves.
    min_cells
        A sample with fewer cells is listed, but not tested.
    key, threshold
        The calls or scores, as in :func:`evaluate`.
    key_added
        Where to store the result, in place of `progression`.
    rng
        The seed of the permutations, which are drawn only where there are over 100,000.

    Returns
    -------
    Nothing. Writes `uns["progression"]`:

    `samples`
        `sample`, `stage`, `patient`, `n_cells`, `malignant_share` and `uncertain_share` of those cells,
        `mean_score`, and whether it was `tested`.
    `stages`
        For each `measure` and `stage`: `n_patients` and their `median`.
    `trend`
        For each `measure`: Spearman's `rho` with the stage, its two-sided `pvalue`, and `exact`; the
        `n_patients` tested, and `n_left_out`, the values that a partly paired design could not use.
    `pairs`
        The same for each `earlier` and `later` stage, with the `difference` of their medians and a `qvalue`.
    `params`, `input`
        The parameters; how many cells were left out, and why.
    """
    adata = rna_of(adata)
    check_new_key(key_added, key)
    outcomes = read_outcomes(adata, key, threshold)
    if stage_key is None or sample_key is None:
        raise InputError("stage_key and sample_key must each name a column of obs: the tests are by sample.")
    samples = few_groups(adata, sample_key, "sample_key")
    cells = pd.DataFrame(
        {
            "sample": samples,
            "stage": few_groups(adata, stage_key, "stage_key"),
            "patient": samples if patient_key is None else few_groups(adata, patient_key, "patient_key"),
            "malignant": outcomes.calls == MALIGNANT,
            "uncertain": outcomes.calls == UNCERTAIN,
            "score": outcomes.scores,
        }
    )
    stages = _checked_order(order, cells.stage.cat.categories, stage_key)
    named, staged = (cells["sample"] != MISSING) & (cells.patient != MISSING), cells.stage.isin(stages)
    _check_nesting(cells[named & (cells.stage != MISSING)])
    table = _sample_table(cells[named & staged], stages, min_cells)
    left_out = {
        "n_cells_of_other_stages": int(np.sum(~staged)),
        "n_cells_without_sample": int(np.sum(staged & ~named)),
        "n_cells_in_small_samples": int(table.n_cells[~table.tested].sum()),
    }
    if any(left_out.values()):
        logger.warning("Cells left out of the tests: %s.", left_out)
    tests = _test(table[table.tested], stages, np.random.default_rng(rng))
    params = given(stage_key=stage_key, order=stages, sample_key=sample_key, patient_key=patient_key)
    params |= given(min_cells=min_cells, key=key, threshold=threshold)
    adata.uns[key_added] = {"params": params, "input": left_out, "samples": table} | tests


def _checked_order(order: Sequence[str], present: pd.Index, stage_key: str) -> list[str]:
    is_list = pd.api.types.is_list_like(order, allow_sets=False)
    stages = list(map(str, order)) if is_list else []
    if not 2 <= len(set(stages)) == len(stages) <= MAX_STAGES:
        raise InputError(
            f"order must list 2 to {MAX_STAGES} different stages, earliest first; got {order!r}."
        )
    if absent := [stage for stage in stages if stage not in present]:
        raise InputError(f"obs[{stage_key!r}] has no stage {absent}. It holds {present[:30].tolist()}.")
    return stages


def _check_nesting(cells: pd.DataFrame) -> None:
    remedies = {
        "stage": "If these are patients, give them as patient_key, with a column that joins patient and "
        "stage as sample_key.",
        "patient": "If patients were pooled, give a column that joins sample and patient as sample_key.",
    }
    for column, remedy in remedies.items():
        n_values = cells.groupby("sample", observed=True)[column].nunique()
        if mixed := n_values.index[n_values > 1].tolist():
            raise InputError(f"The samples {mixed[:5]} each have more than one {column}. {remedy}")


def _sample_table(cells: pd.DataFrame, stages: list[str], min_cells: int) -> pd.DataFrame:
    table = (
        cells.groupby(["sample", "stage", "patient"], observed=True)
        .agg(
            n_cells=("score", "size"),
            malignant_share=("malignant", "mean"),
            uncertain_share=("uncertain", "mean"),
            mean_score=("score", "mean"),
        )
        .reset_index()
        .astype({"sample": str, "patient": str})
    )
    table["stage"] = table.stage.cat.set_categories(stages, ordered=True)
    table["tested"] = table.n_cells >= min_cells
    if empty := [stage for stage in stages if not table.tested[table.stage == stage].any()]:
        raise InputError(
            f"No sample of {empty} has {min_cells} cells. Lower min_cells, or leave the stage out of order."
        )
    return table.sort_values("stage", kind="stable", ignore_index=True)


def _trend(rows: pd.DataFrame, measure: str, rng: np.random.Generator) -> tuple[dict[str, float], pd.Series]:
    """Test the rows that can be compared, and give their median in each stage."""
    used = rows[comparable(rows.stage.cat.codes.to_numpy(), pd.factorize(rows.patient)[0])]
    trend = rank_trend(used.stage.cat.codes, used[measure], rng, pd.factorize(used.patient)[0])
    counts = {"n_patients": used.patient.nunique(), "n_left_out": len(rows) - len(used)}
    return trend._asdict() | counts, used.groupby("stage", observed=False)[measure].median()


def _test(samples: pd.DataFrame, stages: list[str], rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    units = samples.groupby(["stage", "patient"], observed=True)[list(MEASURES)].mean().reset_index()
    summaries, trends, pairs = [], [], []
    for measure in MEASURES:
        known = units.dropna(subset=measure)

        by_stage = known.groupby("stage", observed=False)[measure]
        sizes, medians = by_stage.size(), by_stage.median()
        summaries += [(measure, stage, sizes[stage], medians[stage]) for stage in stages]
        trends.append({"measure": measure} | _trend(known, measure, rng)[0])
        for earlier, later in combinations(stages, 2):
            trend, used = _trend(known[known.stage.isin([earlier, later])], measure, rng)
            about = {"measure": measure, "earlier": earlier, "later": later}
            pairs.append(about | {"difference": used[later] - used[earlier]} | trend)
    table = pd.DataFrame(pairs)
    table["qvalue"] = benjamini_hochberg(table.pvalue.to_numpy().reshape(len(MEASURES), -1)).ravel()
    return {
        "stages": pd.DataFrame(summaries, columns=["measure", "stage", "n_patients", "median"]),
        "trend": pd.DataFrame(trends),
        "pairs": table,
    }
