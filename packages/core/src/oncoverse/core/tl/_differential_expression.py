from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError
from ..expression import Block, Expression, Scale, rna_of
from ..options import listed
from ..signatures import TARGET_SUM
from ..slots import MISSING, check_key, obs_groups
from ..statistics import gene_names, gene_table, wilcoxon_genes

if TYPE_CHECKING:
    from anndata import AnnData

# Dropping rare genes after normalising leaves totals a little apart.
MAX_TOTAL_RATIO = 1.1


def differential_expression(
    adata: AnnData,
    groupby: str,
    *,
    groups: str | Sequence[str] | None = None,
    reference: str = "rest",
    tie_correct: bool = False,
    normalise: bool | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "differential_expression",
    n_jobs: int | None = None,
) -> None:
    """Find the genes that mark each group of cells, by the Wilcoxon rank-sum test.

    It is the test of `scanpy.tl.rank_genes_groups(method="wilcoxon")`. Cells count as independent, so the
    p-values rank markers; they do not compare patients. See :doc:`/differential_expression`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    groupby
        A column of `obs`. Cells without a value are not tested, but are part of the rest, as in scanpy.
    groups
        The groups to test, each of two cells or more. By default all.
    reference
        The group that each is compared with, or `"rest"` for all other cells.
    tie_correct
        Allow for ties in the variance, which gives sparse genes more power. Off by default, as in scanpy.
    normalise
        Scale each cell to 10,000. By default this is done unless the cells already share a total, within
        10%. False keeps your own normalisation, such as scran's, or one made before genes were selected.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    key_added
        Where to store the result, in place of `differential_expression`.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `uns["differential_expression"]`
        `params`; `input`, what was read; `genes`, a row for each group and gene, highest score first:
        `group`, `gene`, `score` (z), `log2_fold_change`, `pvalue`, `qvalue` (Benjamini-Hochberg within the
        group), `auc`, and `share` and `other_share`, the shares of cells that express the gene.
    """
    adata = rna_of(adata)
    check_key(key_added)
    labels = obs_groups(adata, groupby, "groupby")
    reference = str(reference)
    tested = _tested_groups(labels, groups, reference, groupby)
    # The code after the tested groups goes to the reference, or to the cells that only fill up the rest.
    code_of_label = pd.Index([*tested, reference] if reference != "rest" else tested).get_indexer(
        labels.categories
    )
    if reference == "rest":
        code_of_label[code_of_label < 0] = len(tested)
    codes = code_of_label[labels.codes]

    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    expression.warn_if_scale_assumed()
    if normalise is None:
        normalise = not _is_normalised(expression, codes >= 0, n_jobs)
    test = wilcoxon_genes(
        expression,
        codes,
        reference=None if reference == "rest" else len(tested),
        tie_correct=tie_correct,
        total=TARGET_SUM if normalise else None,
        n_jobs=n_jobs,
    )
    params = {"groupby": groupby, "reference": reference, "tie_correct": tie_correct, "normalise": normalise}
    adata.uns[key_added] = {
        "params": params,
        "input": expression.provenance(),
        "genes": gene_table(test, dict(enumerate(tested)), gene_names(expression)),
    }


def _tested_groups(
    labels: pd.Categorical, groups: str | Sequence[str] | None, reference: str, groupby: str
) -> list[str]:
    sizes = pd.Series(np.bincount(labels.codes), index=labels.categories)
    names = [name for name in sizes.index if name != MISSING] if groups is None else listed(groups)
    against = [] if reference == "rest" else [reference]
    if unknown := [name for name in names + against if name not in sizes.index]:
        raise InputError(f"obs[{groupby!r}] has no group {unknown}. Use some of {list(sizes.index[:30])}.")
    if single := [name for name in names + against if sizes[name] < 2]:
        raise InputError(
            f"{len(single):,} groups of obs[{groupby!r}] have one cell, such as {single[:5]}. Group by a "
            "column of categories, or name the groups to test: groups=[...]."
        )
    tested = [name for name in names if name not in against]
    if not tested or len(sizes) < 2:
        raise InputError(f"There is nothing to compare: give two groups or more of obs[{groupby!r}].")
    return tested


def _is_normalised(expression: Expression, used: NDArray[np.bool_], n_jobs: int | None) -> bool:
    def totals(block: Block) -> NDArray[np.float32]:
        filled = np.diff(block.indptr) > 0
        return np.add.reduceat(block.data, block.indptr[:-1][filled])[used[block.rows][filled]]

    if expression.provenance()["scale"] == "counts":
        return False
    found = np.concatenate([found for _, found in expression.map_blocks(totals, n_jobs=n_jobs)])
    return bool(found.max(initial=0) <= MAX_TOTAL_RATIO * found.min(initial=np.inf))
