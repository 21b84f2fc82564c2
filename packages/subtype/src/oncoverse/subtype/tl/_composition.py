from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncoverse.core.counts import cross_count, ratio
from oncoverse.core.expression import rna_of
from oncoverse.core.slots import check_new_key, few_groups, given, keep_previous

from .._label_columns import (
    categorical,
    crossed,
    is_nested,
    lineage_column,
    mark_unresolved,
    nest,
    read_labels,
)

if TYPE_CHECKING:
    from anndata import AnnData


def composition(
    adata: AnnData,
    label_key: str | None = None,
    *,
    sample_key: str | None = None,
    lineage_key: str | None = None,
    key: str = "tme",
    key_added: str = "composition",
) -> None:
    """Count the cells of each label and lineage in each sample. See :doc:`/subtype_comparison`.

    Every cell is counted: `unknown` is a label like any other, and cells without a value are `(missing)`.
    Cells of a built-in subtype that got none of the finer ones are counted as `<subtype> (unresolved)`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    label_key
        A column of `obs`, or a reference in `obsm["tme_labels"]`. By default `"tme_subtype"`.
    sample_key
        A column of `obs`. By default all cells are one sample.
    lineage_key
        A column of `obs`. By default `"tme_lineage"`, unless `label_key` is a column of your own or has a
        label in several lineages. The cells are then all of one lineage, `all cells`.
    key
        The `key_added` given to :func:`annotate`.
    key_added
        The name of the results.

    Returns
    -------
    Nothing. Writes `uns["composition"]`:

    `labels`
        For each `sample`, `lineage` and `label`, zeros included: `n_cells`, their `share` of the sample, and
        their `share_of_lineage`, which is NaN where the sample has no cell of the lineage.
    `lineages`
        `n_cells` and `share` for each `sample` and `lineage`.
    `params`
        The parameters.
    """
    adata = rna_of(adata)
    check_new_key(key_added, key)
    label_key = label_key or f"{key}_subtype"
    labels, samples = read_labels(adata, label_key, key), few_groups(adata, sample_key, "sample_key")
    # Another labelling need not nest in our lineages, which would then split its labels.
    if label_key == f"{key}_subtype" or label_key not in adata.obs:
        labels, ours = mark_unresolved(labels), lineage_column(adata, None, key)
        if lineage_key is None and is_nested(labels, few_groups(adata, ours, "lineage_key")):
            lineage_key = ours
    pairs, codes = nest(few_groups(adata, lineage_key, "lineage_key"), labels)

    counts = cross_count((samples.codes, codes), (len(samples.categories), len(pairs)))
    lineages = pairs[["lineage"]].drop_duplicates()
    by_lineage = np.add.reduceat(counts, lineages.index.to_numpy(), axis=1)
    sizes = counts.sum(axis=1, keepdims=True)
    within = ratio(counts, by_lineage[:, pairs.lineage.cat.codes])
    rows = pd.DataFrame({"sample": categorical(samples.categories)})
    earlier = adata.uns.get(key_added)  # spatial.tl.composition has the same default key.
    if earlier is not None and not (isinstance(earlier, dict) and "lineages" in earlier):
        keep_previous(adata.uns, key_added, "uns")
    adata.uns[key_added] = {
        "params": given(label_key=label_key, sample_key=sample_key, lineage_key=lineage_key),
        "labels": crossed(rows, pairs, n_cells=counts, share=counts / sizes, share_of_lineage=within),
        "lineages": crossed(rows, lineages, n_cells=by_lineage, share=by_lineage / sizes),
    }
