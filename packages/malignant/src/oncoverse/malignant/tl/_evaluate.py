from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Expression, Scale, rna_of
from oncoverse.core.slots import check_new_key, earlier_params, few_groups, given

from .._labels import UNLABELLED
from .._outcomes import classified_samples, read_outcomes, read_truth
from .._performance import Cells, confusion_table, interval_table, metric_row, roc_table
from .._trend import rank_trend

if TYPE_CHECKING:
    from anndata import AnnData

N_DEPTH_BINS = 5
# A sample's balanced accuracy is noise when either class has fewer cells.
MIN_CLASS_CELLS = 5
Part = tuple[str, str, Cells]


def evaluate(
    adata: AnnData,
    label_key: str,
    *,
    malignant_labels: str | Sequence[str] | None = None,
    groupby: str | None = None,
    by_depth: bool = False,
    sample_key: str | None = None,
    key: str = "malignancy",
    threshold: float | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "evaluation",
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> None:
    """Measure calls against known labels, by the seven metrics of scMalignantFinder's paper.

    In the seven, an `uncertain` cell counts as malignant if its score is 0.5 or more and as normal if not,
    so that no tool gains by abstaining. See :doc:`/evaluation`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    label_key
        The column of `obs` that holds the truth. Cells with a blank or unknown label are left out.
    malignant_labels
        The labels that mean malignant, if the column holds cell types. Every other label is then normal.
    groupby
        A column of `obs`, such as samples or studies. Each group is measured too.
    by_depth
        Also measure five bins of detected genes, and correlate depth with balanced accuracy over samples.
    sample_key
        The column of patients or samples, by default the one that `classify` was given. Intervals come from
        leaving out each in turn, so there are none without it.
    key
        What to measure: `classify`'s `key_added`, or a column of `obs` with any tool's scores or calls.
    threshold
        Call cells from their scores alone, as malignant from this score up. By default the tool's own
        calls are used, or 0.5 for a column of probabilities.
    layer, use_raw, scale, n_jobs
        The matrix that `by_depth` reads, its scale, and the threads. See :doc:`/input`.
    key_added
        Where to store the result, in place of `evaluation`.
    rng
        The seed of the depth correlation's permutations.

    Returns
    -------
    Nothing. Writes `uns["evaluation"]`. In each table, `by` is `all`, `group` or `depth`, and `group` names
    the cells. A metric that the cells cannot define is NaN.

    `metrics`
        Counts of cells and samples; `auroc`, `accuracy`, `balanced_accuracy`, `sensitivity`, `specificity`,
        `ppv`, `npv`; `uncertain_share`, and `certain_error`, the share of wrong calls among the rest.
    `intervals`
        `metric`, `value`, and the `low` and `high` ends of its 95% interval.
    `confusion`, `roc`
        Cells by `label` and `call`; the curve's `fpr`, `tpr` and `threshold`.
    `depth_correlation`
        With `by_depth` and samples: Spearman's `rho` and its `pvalue`, in all cells and in each group.
    `params`, `input`
        The parameters; the number of unlabelled cells, and what was read.
    """
    adata = rna_of(adata)
    check_new_key(key_added, key)
    outcomes = read_outcomes(adata, key, threshold)
    labels = read_truth(adata, label_key, malignant_labels, key)
    sample_key = classified_samples(adata, key) if sample_key is None else sample_key
    samples, groups = few_groups(adata, sample_key, "sample_key"), few_groups(adata, groupby, "groupby")
    labelled = labels != UNLABELLED
    read: dict[str, Any] = {"n_unlabelled_cells": int(np.sum(~labelled))}
    depths = np.zeros(adata.n_obs, dtype=np.int64)
    if by_depth:
        expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
        for rows, detected in expression.map_blocks(lambda block: np.diff(block.indptr), n_jobs=n_jobs):
            depths[rows] = detected
        read |= expression.provenance()
    cells = Cells(labels == 1, outcomes.scores, outcomes.calls, samples.codes.astype(np.int64), depths)
    cells = cells.take(labelled)
    if not cells.is_judged.any():
        raise InputError(f"No labelled cell has a score or a call in obs[{key!r}].")

    parts: list[Part] = [("all", "all cells", cells)]
    if groupby is not None:
        parts += [
            ("group", groups.categories[code], part) for code, part in cells.split(groups.codes[labelled])
        ]
    record: dict[str, Any] = {}
    if by_depth and sample_key is not None:
        generator = np.random.default_rng(rng)
        record["depth_correlation"] = _stack(parts, [_depth_trend(part, generator) for *_, part in parts])
    if by_depth:
        for _, part in cells.split(_depth_bins(cells.depths)):
            parts.append(("depth", f"{part.depths.min():,} to {part.depths.max():,} genes", part))
    metrics = [metric_row(part) for *_, part in parts]
    record |= {
        "metrics": _stack(parts, [{name: [value] for name, value in row.items()} for row in metrics]),
        "intervals": _stack(
            parts, [interval_table(p[2], row) for p, row in zip(parts, metrics, strict=True)]
        ),
        "confusion": _stack(parts, [confusion_table(part) for *_, part in parts]),
        "roc": _stack(parts, [roc_table(part) for *_, part in parts]),
    }
    params = given(label_key=label_key, malignant_labels=malignant_labels, groupby=groupby, by_depth=by_depth)
    params |= given(
        sample_key=sample_key, key=key, threshold=threshold, model=earlier_params(adata, key).get("model")
    )
    adata.uns[key_added] = {"params": params, "input": read} | record


def _stack(parts: list[Part], tables: list[dict[str, Any]]) -> pd.DataFrame:
    lengths = [len(next(iter(table.values()))) for table in tables]
    names = {
        column: pd.Categorical(np.repeat(values, lengths), pd.Index(dict.fromkeys(values), dtype=object))
        for column, values in (("by", [part[0] for part in parts]), ("group", [part[1] for part in parts]))
    }
    return pd.DataFrame(
        names | {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    )


def _depth_bins(depths: NDArray[np.int64]) -> NDArray[np.intp]:
    return np.searchsorted(np.quantile(depths, np.arange(1, N_DEPTH_BINS) / N_DEPTH_BINS), depths)


def _depth_trend(cells: Cells, rng: np.random.Generator) -> dict[str, list[float]]:
    points = [
        (np.median(sample.depths), metric_row(sample)["balanced_accuracy"])
        for _, sample in cells.split(cells.samples)
        if np.bincount(sample.truth[sample.is_judged], minlength=2).min() >= MIN_CLASS_CELLS
    ]
    depth, accuracy = np.reshape(points, (-1, 2)).T
    rho, pvalue, _ = rank_trend(depth, accuracy, rng) if len(points) >= 3 else (np.nan, np.nan, False)
    return {"n_samples": [len(points)], "rho": [rho], "pvalue": [pvalue]}
