from __future__ import annotations

import logging
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import CoverageError, InputError, OncoverseWarning
from oncoverse.core.expression import Block, Expression, Scale, rna_of
from oncoverse.core.slots import check_key, obs_groups

from .._calls import CALLS, COLOURS, MALIGNANT, NORMAL, UNCERTAIN_BAND, call_codes, min_detected_genes
from .._kernels import add_by_group
from .._network import Network, Scorer, default_network

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
MIN_GENES = 100  # The smallest panel in training.
PANEL_GENES = 1000
N_REPORTED_GENES = 200


def classify(
    adata: AnnData,
    *,
    model: str | os.PathLike[str] = "default",
    sample_key: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "malignancy",
    n_jobs: int | None = None,
) -> None:
    """Call each cell malignant or normal.

    Give it the whole tumour, immune and stromal cells included. A cell's score depends on that cell and
    on which genes the data measure, never on the other cells. See :doc:`/model_card` for accuracy and limits.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
        Human or mouse; at least 100 of the model's genes.
    model
        `"default"`, which ships with the package, or the path of a model file.
    sample_key
        A column of `obs`. Calls are counted for each sample, and the plots group by it. Scores do not change.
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
        1.5% of the model's measured genes, or under 10, is `uncertain` whatever its score.
    `obs["malignancy_score"]`
        The probability that the cell is malignant. NaN for a cell with none of the model's genes.
    `uns["malignancy"]`
        `params`; `input`, what was read, with gene coverage; `calls`, a table of counts by sample;
        `genes`, the 200 genes that most separate the calls, and `genes_contrast`, what they compare.
    `uns["malignancy_colors"]`
        Colours for scanpy's plots.
    """
    adata = rna_of(adata)
    check_key(key_added)
    if sample_key in (key_added, f"{key_added}_score"):
        raise InputError(
            f"key_added={key_added!r} would overwrite the column of samples. Choose another name."
        )
    samples = obs_groups(adata, sample_key, "sample_key")
    network = _network(model)
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    positions = expression.genes.locate_symbols(network.genes)
    n_measured = int(np.sum(positions >= 0))
    _check_coverage(n_measured, network, adata)
    scorer = Scorer(network, positions >= 0)

    needed = min_detected_genes(n_measured)
    scores, codes, expression_by_call = _score_cells(expression, scorer, positions, needed, n_jobs)
    counts = np.bincount(codes, minlength=len(CALLS))
    n_empty = int(np.isnan(scores).sum())
    if n_empty == adata.n_obs:
        raise InputError(
            "No cell expresses any of the model's genes. Check that the matrix holds expression."
        )
    genes, contrast = _driving_genes(scorer, network.genes, expression_by_call, counts)
    _warn_of_caveats(expression, n_measured)

    calls = pd.Categorical.from_codes(codes, pd.Index(CALLS, dtype=object))
    params = {
        "model": network.name,
        "uncertain_band": np.array(UNCERTAIN_BAND),
        "min_detected_genes": needed,
    }
    coverage = {"n_model_genes_measured": n_measured, "coverage": n_measured / len(network.genes)}
    record = {
        "params": params | ({} if sample_key is None else {"sample_key": sample_key}),
        "input": expression.provenance() | coverage | {"n_empty_cells": n_empty},
        "calls": _count_calls(samples, codes),
        "genes": genes,
        "genes_contrast": contrast,
    }
    adata.obs[key_added] = calls
    adata.obs[f"{key_added}_score"] = scores
    adata.uns[key_added] = record
    adata.uns[f"{key_added}_colors"] = np.array(COLOURS, dtype=object)
    logger.info("%d malignant, %d normal and %d uncertain cells, %d of them empty.", *counts, n_empty)


def _network(model: str | os.PathLike[str]) -> Network:
    if model == "default":
        return default_network()
    if not isinstance(model, str | os.PathLike) or not Path(model).is_file():
        raise InputError(f"model={model!r} is neither 'default' nor the path of a model file.")
    return Network.load(model)


def _check_coverage(n_measured: int, network: Network, adata: AnnData) -> None:
    if n_measured < MIN_GENES:
        raise CoverageError(
            f"Only {n_measured} of the model's {len(network.genes):,} genes are measured, and a call needs "
            f"{MIN_GENES}. var_names start {adata.var_names[:3].tolist()}. Give the matrix before genes were "
            "filtered, with human or mouse symbols or Ensembl ids in var_names or in var['gene_symbols']."
        )


def _warn_of_caveats(expression: Expression, n_measured: int) -> None:
    expression.warn_if_scale_assumed()
    if expression.genes.species == "mouse":
        caveat = "Mouse genes were mapped to human ones. The model is validated on human cells only."
        warnings.warn(caveat, OncoverseWarning, stacklevel=3)
    if n_measured < PANEL_GENES:
        caveat = (
            f"Only {n_measured} of the model's genes are measured. With so few, normal epithelium is often "
            "called malignant. If the data were cut to variable genes, give the full matrix."
        )
        warnings.warn(caveat, OncoverseWarning, stacklevel=3)


def _score_cells(
    expression: Expression, scorer: Scorer, positions: NDArray[np.int32], needed: int, n_jobs: int | None
) -> tuple[NDArray[np.float32], NDArray[np.int8], NDArray[np.float64]]:
    """Give each cell's score and call, and the summed log expression of the cells of each call."""

    def score_block(block: Block) -> tuple[NDArray, NDArray, NDArray]:
        n_detected = np.diff(block.indptr)
        scores = np.where(
            n_detected > 0, (1 + np.tanh(scorer.log_odds(block.log1p()).astype(np.float64) / 2)) / 2, np.nan
        )
        scores = scores.astype(np.float32)
        codes = call_codes(scores, n_detected >= needed)
        sums = np.zeros((len(CALLS), len(positions)), dtype=np.float32)
        add_by_group(*block.arrays, codes, sums)
        return scores, codes, sums

    scores, codes = np.empty(expression.n_cells, np.float32), np.empty(expression.n_cells, np.int8)
    by_call = np.zeros((len(CALLS), len(positions)))
    for rows, result in expression.map_blocks(
        score_block, genes=positions, total=scorer.total, n_jobs=n_jobs
    ):
        scores[rows], codes[rows], sums = result
        by_call += sums
    return scores, codes, by_call


def _driving_genes(
    scorer: Scorer, names: list[str], expression_by_call: NDArray[np.float64], counts: NDArray[np.integer]
) -> tuple[pd.DataFrame, str]:
    """Compare the average malignant call with the average normal one, or with training if one is absent."""
    profiles, labels = [], []
    for call in (MALIGNANT, NORMAL):
        profiles.append(expression_by_call[call] / counts[call] if counts[call] else scorer.average_cell)
        labels.append(f"{CALLS[call]} calls" if counts[call] else "the model's average cell")
    contribution = scorer.contributions(profiles[1], profiles[0])
    top = np.argsort(-np.abs(contribution))[: min(N_REPORTED_GENES, np.count_nonzero(contribution))]
    table = pd.DataFrame(
        {
            "gene": np.array([names[gene] for gene in top], dtype=object),
            "contribution": contribution[top],
            "log_difference": (profiles[0] - profiles[1])[top],
        }
    )
    return table, " against ".join(labels)


def _count_calls(samples: pd.Categorical, codes: NDArray[np.int8]) -> pd.DataFrame:
    shape = (len(samples.categories), len(CALLS))
    counts = np.bincount(np.ravel_multi_index((samples.codes, codes), shape), minlength=np.prod(shape))
    table = pd.DataFrame(counts.reshape(shape), columns=list(CALLS))
    table.insert(0, "sample", samples.categories)
    return table
