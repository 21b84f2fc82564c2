from __future__ import annotations

import logging
import os
import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.counts import cross_count
from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.expression import Expression, Scale, rna_of
from oncoverse.core.slots import check_key, given, obs_groups, write_columns

from .._calls import CALLS, COLOURS
from .._models.base import Model
from .._models.loading import resolve_model

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")


def classify(
    adata: AnnData,
    *,
    model: str | os.PathLike[str] | Model = "default",
    sample_key: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "malignancy",
    n_jobs: int | None = None,
) -> None:
    """Call each cell malignant or normal.

    Give it the whole tumour, immune and stromal cells included, and name the samples. The default model
    weighs each cell's expression and its gained or lost chromosome arms. Without `sample_key` its score for
    a cell never depends on the other cells. See :doc:`/model_card` for accuracy and limits.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
        Human or mouse; at least 100 of the model's genes.
    model
        `"default"`, which ships with the package; `"scmalignantfinder"` or `"sccancer2"`, the
        :doc:`published models </published_models>`; a model from :func:`train`, or the path of its file.
    sample_key
        A column of `obs`. The default model then also uses each sample's own normal cells as its
        copy-number baseline, and each cell's neighbours in its sample, which is more accurate. A sample
        gets the same scores alone or pooled. Calls are counted for each sample, and the plots group by it.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    key_added
        The name of the results, in place of `malignancy`.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `obs["malignancy"]`
        `malignant` (score 0.6 or more), `normal` (0.4 or less) or `uncertain`. A cell that detects under
        1.5% of the model's measured genes, or under 10, is `uncertain` whatever its score. The papers'
        models cut at 0.5.
    `obs["malignancy_score"]`
        The probability that the cell is malignant. NaN for a cell with none of the model's genes.
    `obs["malignancy_cnv_evidence"]`
        From the default model: what copy number adds to the cell's log-odds, from -2.8 to 4.6. It is 0 for
        mouse cells and on small panels.
    `uns["malignancy"]`
        `params`; `input`, what was read, with gene coverage; `calls`, a table of counts by sample;
        `genes`, the 200 genes that most separate the calls before neighbours count,
        and `genes_contrast`, what they compare.
        The default model with `sample_key` adds `samples`, what each sample offered. A published
        model adds its `licence`.
    `uns["malignancy_colors"]`
        Colours for scanpy's plots.
    """
    adata = rna_of(adata)
    check_key(key_added)
    if sample_key in (key_added, f"{key_added}_score", f"{key_added}_cnv_evidence"):
        raise InputError(
            f"key_added={key_added!r} would overwrite the column of samples. Choose another name."
        )
    samples = obs_groups(adata, sample_key, "sample_key")
    chosen = resolve_model(model)
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    positions = chosen.locate(expression)
    n_measured = int(np.sum(positions >= 0))
    chosen.check_coverage(positions, expression)
    prediction = chosen.predict(expression, positions, None if sample_key is None else samples, n_jobs)
    n_empty = int(np.isnan(prediction.scores).sum())
    if n_empty == adata.n_obs:
        raise InputError(
            "No cell expresses any of the model's genes. Check that the matrix holds expression."
        )
    _warn_of_caveats(expression)

    params = {"model": chosen.name} | prediction.params
    coverage = {"n_model_genes_measured": n_measured, "coverage": n_measured / len(chosen.genes)}
    record = {
        "params": params | given(sample_key=sample_key),
        "input": expression.provenance() | coverage | {"n_empty_cells": n_empty},
        "calls": _count_calls(samples, prediction.codes),
    }
    calls = pd.Categorical.from_codes(prediction.codes, pd.Index(CALLS, dtype=object))
    further = {"score": prediction.scores} | prediction.columns
    stale = f"{key_added}_cnv_evidence"
    if key_added in adata.uns and stale in adata.obs and "cnv_evidence" not in further:
        del adata.obs[stale]
    write_columns(adata, key_added, {key_added: calls} | {f"{key_added}_{k}": v for k, v in further.items()})
    adata.uns[key_added] = record | prediction.record
    adata.uns[f"{key_added}_colors"] = np.array(COLOURS, dtype=object)
    counts = np.bincount(prediction.codes, minlength=len(CALLS))
    logger.info("%d malignant, %d normal and %d uncertain cells, %d of them empty.", *counts, n_empty)


def _warn_of_caveats(expression: Expression) -> None:
    expression.warn_if_scale_assumed()
    if expression.genes.species == "mouse":
        caveat = "Mouse genes were mapped to human ones. The model is validated on human cells only."
        warnings.warn(caveat, OncoverseWarning, stacklevel=3)


def _count_calls(samples: pd.Categorical, codes: NDArray[np.int8]) -> pd.DataFrame:
    shape = (len(samples.categories), len(CALLS))
    table = pd.DataFrame(cross_count((samples.codes, codes), shape), columns=list(CALLS))
    table.insert(0, "sample", samples.categories)
    return table
