from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse import core
from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.expression import Expression, Scale, rna_of
from oncoverse.core.gene_sets import GeneSets, match_sets
from oncoverse.core.slots import check_new_key, few_groups, given, write_columns
from oncoverse.core.statistics import gene_names, wilcoxon_genes

from .._calls import MALIGNANT, UNCERTAIN
from .._four_way import GROUP_COLOURS, GROUPS, MIN_CELLS, TRUE_NORMAL, GeneLists, activity_table
from .._labels import UNLABELLED
from .._outcomes import classified_samples, read_outcomes, read_truth
from ._infer_cnv import infer_cnv

if TYPE_CHECKING:
    from anndata import AnnData


def disagreements(
    adata: AnnData,
    label_key: str,
    *,
    malignant_labels: str | Sequence[str] | None = None,
    gene_sets: GeneSets | None = None,
    pathways: GeneSets | Literal[False] | None = None,
    sample_key: str | None = None,
    key: str = "malignancy",
    threshold: float | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "disagreement",
    n_jobs: int | None = None,
) -> None:
    """Describe the cells whose call and label disagree, beside those where they agree.

    The groups are those of scMalignantFinder's paper: `true malignant`, `predicted malignant` (labelled
    normal), `predicted normal` (labelled malignant) and `true normal`. Each is compared with the true normal
    cells, if both have ten cells. See :doc:`/evaluation`.

    Parameters
    ----------
    adata, label_key, malignant_labels, key, threshold
        As in :func:`evaluate`.
    gene_sets
        The signatures to score by AUCell, in any form that `core.tl.score_signatures` takes. By default
        CancerSEA's 14 states, downloaded on first use.
    pathways
        The gene sets to look for among the differential genes. By default MSigDB's hallmarks, downloaded on
        first use. False skips this step.
    sample_key
        The column of samples, by default the one that `classify` was given. Copy number is
        `obs["cnv_score"]` if there is one; else it is inferred against each sample's labelled normal cells.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    key_added
        The name of the results, in place of `disagreement`.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `obs["disagreement"]`
        The cell's group. Missing for a cell that is unlabelled or `uncertain`.
    `uns["disagreement"]`
        `groups`, their sizes; `activity`, each signature and copy number in each group; `genes`, the
        differential genes; `concordance`, how many of the true malignant cells' genes each group shares;
        `pathways`, the over-representation tests; `params`; `input`, with the cells left out.
    `uns["disagreement_colors"]`
        Colours for scanpy's plots.
    """
    adata = rna_of(adata)
    sample_key = classified_samples(adata, key) if sample_key is None else sample_key
    check_new_key(key_added, key, f"{key}_score", label_key, sample_key, "cnv_score")
    calls = read_outcomes(adata, key, threshold).calls
    labels = read_truth(adata, label_key, malignant_labels, key)
    codes = np.where(
        (labels == UNLABELLED) | (calls == UNCERTAIN), -1, 2 * (calls != MALIGNANT) + (labels == 0)
    )
    sizes = np.bincount(codes[codes >= 0], minlength=len(GROUPS))
    compared = sizes >= MIN_CELLS
    if not compared[TRUE_NORMAL] or compared.sum() < 2:
        raise InputError(
            f"The true normal cells and one other group need {MIN_CELLS} cells each, and the groups have "
            f"{dict(zip(GROUPS, sizes.tolist(), strict=True))}. Include labelled normal and tumour cells."
        )
    scratch = _Scratch(adata, labels, sample_key)
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    expression.warn_if_scale_assumed()
    signatures = core.datasets.gene_sets("cancersea") if gene_sets is None else gene_sets
    pathways = core.datasets.gene_sets("hallmark") if pathways is None else pathways
    matched = None if pathways is False else match_sets(pathways, expression.genes)

    reading: dict[str, Any] = {"layer": layer, "use_raw": use_raw, "scale": scale, "n_jobs": n_jobs}
    core.tl.score_signatures(scratch, signatures, **reading)
    features = {("signature", name): scores for name, scores in scratch.obsm["score_aucell"].items()}
    cnv_scores, cnv_source = _copy_number(adata, scratch, reading)
    if cnv_scores is not None:
        features["copy number", "cnv_score"] = cnv_scores
    test = wilcoxon_genes(
        expression, np.where(compared[codes], codes, -1), reference=TRUE_NORMAL, n_jobs=n_jobs
    )
    lists = GeneLists(test, np.flatnonzero(compared[:TRUE_NORMAL]).tolist())

    left_out = {
        "n_unlabelled_cells": int(np.sum(labels == UNLABELLED)),
        "n_uncertain_cells": int(np.sum((labels != UNLABELLED) & (calls == UNCERTAIN))),
    }
    params = given(label_key=label_key, malignant_labels=malignant_labels, sample_key=sample_key)
    record = {
        "params": params | given(key=key, threshold=threshold),
        "input": expression.provenance() | left_out | {"copy_number": cnv_source},
        "groups": pd.DataFrame({"group": GROUPS, "n_cells": sizes, "compared": compared}),
        "activity": activity_table(features, codes),
        "genes": lists.genes(gene_names(expression)),
        "concordance": lists.concordance(),
    }
    if matched is not None:
        record["pathways"] = lists.pathways({name: np.r_[m.up, m.down] for name, m in matched.items()})
    write_columns(
        adata, key_added, {key_added: pd.Categorical.from_codes(codes, pd.Index(GROUPS, dtype=object))}
    )
    adata.uns[key_added] = record
    adata.uns[f"{key_added}_colors"] = np.array(GROUP_COLOURS, dtype=object)


class _Scratch:
    """Stands in for an AnnData: tools read its matrices, without a copy, and write here."""

    def __init__(self, adata: AnnData, labels: NDArray[np.int8], sample_key: str | None) -> None:
        self._adata = adata
        samples = few_groups(adata, sample_key, "sample_key")
        self.obs = pd.DataFrame({"label": labels, "sample": samples}, index=adata.obs_names)
        self.obsm: dict[str, Any] = {}
        self.uns = dict(adata.uns)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adata, name)


def _copy_number(adata: AnnData, scratch: _Scratch, reading: dict[str, Any]) -> tuple[pd.Series | None, str]:
    if "cnv_score" in adata.obs:
        return pd.Series(adata.obs["cnv_score"]), "obs['cnv_score']"
    try:
        infer_cnv(scratch, reference_key="label", reference_cat="0", sample_key="sample", **reading)
    except InputError as error:  # A panel of genes has signatures and markers, but no copy number.
        warnings.warn(f"Copy number is left out. {error}", OncoverseWarning, stacklevel=3)
        return None, f"left out: {error}"
    return scratch.obs["cnv_score"], "inferred against the labelled normal cells"
