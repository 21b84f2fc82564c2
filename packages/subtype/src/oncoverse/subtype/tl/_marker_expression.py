from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.counts import ratio
from oncoverse.core.errors import CoverageError, InputError
from oncoverse.core.expression import Block, Expression, Scale, rna_of, targets
from oncoverse.core.options import check_sizes
from oncoverse.core.rowwise import add_by_group
from oncoverse.core.signatures import TARGET_SUM
from oncoverse.core.slots import check_new_key, given

from .._label_columns import categorical, crossed, read_labels
from .._names import LINEAGES
from .._vocabulary import vocabulary
from ..io._read_markers import read_markers

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
MAX_GENES = 1000
Markers = Mapping[str, Iterable[str]] | Iterable[str] | str | os.PathLike[str]


def marker_expression(
    adata: AnnData,
    label_key: str | None = None,
    *,
    markers: Markers | None = None,
    n_markers: int | None = None,
    min_cells: int = 5,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key: str = "tme",
    key_added: str = "marker_expression",
    n_jobs: int | None = None,
) -> None:
    """Measure marker genes in the cells of each label, for :func:`~oncoverse.subtype.pl.marker_expression`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    label_key
        A column of `obs`, or a reference in `obsm["tme_labels"]`. By default `"tme_subtype"`.
    markers
        A dict of gene lists, a list of genes or the path of a Garnett file, with up to 1,000 genes. By
        default the built-in markers of each label that is a built-in subtype or lineage.
    n_markers
        Keep only the first so many measured genes of each list.
    min_cells
        Labels with fewer cells are left out: each of their dots would be all or nothing.
    layer, use_raw, scale, n_jobs
        As in :func:`annotate`.
    key
        The `key_added` given to `annotate`.
    key_added
        The name of the results.

    Returns
    -------
    Nothing. Writes `uns["marker_expression"]`:

    `table`
        For each `label`, of `n_cells`, and each `gene`, under the first list that it is a `marker_of`: the
        `share` of cells that detect it, its `mean` of log1p of counts per 10,000, and that mean `relative`
        to the highest of any label.
    `missing`, `left_out`
        The markers that are not measured; the labels with too few cells.
    `params`, `input`
        The parameters; what was read.
    """
    adata = rna_of(adata)
    check_new_key(key_added, key)
    check_sizes(1, min_cells=min_cells)
    if n_markers is not None:
        check_sizes(1, n_markers=n_markers)
    label_key = label_key or f"{key}_subtype"
    labels = read_labels(adata, label_key, key)
    sizes = pd.DataFrame({"label": categorical(labels.categories), "n_cells": np.bincount(labels.codes)})
    if not (is_kept := (sizes.n_cells >= min_cells).to_numpy()).any():
        raise InputError(f"No label of {label_key!r} has {min_cells} cells. Lower min_cells.")
    lists = _built_in(labels.categories[is_kept], label_key) if markers is None else _as_lists(markers)
    listed = pd.DataFrame(
        [(name, gene) for name in lists for gene in lists[name]], columns=["marker_of", "gene"]
    )
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    listed["position"] = expression.genes.locate(listed.gene.tolist())
    missing, found = listed[listed.position < 0], listed[listed.position >= 0]
    found = found.groupby("marker_of").head(n_markers or len(found)).drop_duplicates("position")
    if found.empty:
        raise CoverageError(
            f"None of the markers, such as {listed.gene[:5].tolist()}, is measured. var_names start with "
            f"{list(expression.var_names[:3])}; they should be gene symbols or Ensembl ids."
        )
    if len(found) > MAX_GENES:
        raise InputError(f"There are {len(found):,} markers and the limit is {MAX_GENES:,}. Pass n_markers.")
    expression.warn_if_scale_assumed()
    if len(missing) or not is_kept.all():
        note = "Left out: %d markers that are not measured and %d labels of under %d cells. See uns[%r]."
        logger.warning(note, len(missing), np.sum(~is_kept), min_cells, key_added)

    sums = _sums(expression, found.position.to_numpy(), labels, n_jobs)
    mean, share = (sums / sizes[["n_cells"]].to_numpy())[:, is_kept]
    relative = np.nan_to_num(ratio(mean, mean.max(axis=0)))
    rows = sizes[is_kept].assign(label=categorical(labels.categories[is_kept]))
    adata.uns[key_added] = {
        "params": given(label_key=label_key, n_markers=n_markers, min_cells=min_cells),
        "input": expression.provenance(),
        "table": crossed(rows, _names(found), share=share, mean=mean, relative=relative),
        "missing": _names(missing),
        "left_out": sizes[~is_kept].reset_index(drop=True),
    }


def _names(genes: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: categorical(genes[name]) for name in ("gene", "marker_of")})


def _built_in(labels: pd.Index, label_key: str) -> dict[str, list[str]]:
    """A lineage, or a subtype without markers of its own, takes those of its children too."""
    table = vocabulary()
    roots = dict(zip(LINEAGES, table.index[table.parent == ""], strict=True))
    are_lineages = not (set(labels) & set(table.index)) - set(LINEAGES)
    lists = {}
    for label in labels:
        name = roots.get(label, label) if are_lineages or label not in table.index else label
        if name in table.index:
            is_broad = name != label or not table.markers[name]
            lists[label] = " ".join(
                table.markers[(table.index == name) | is_broad & (table.parent == name)]
            ).split()
    if not lists:
        raise InputError(
            f"The labels of {label_key!r}, such as {labels[:3].tolist()}, have no built-in markers. Pass "
            "markers: a dict of gene lists, a list of genes or the path of a Garnett file."
        )
    return lists


def _as_lists(markers: Markers) -> dict[str, list[str]]:
    if isinstance(markers, str | os.PathLike):
        return read_markers(markers)
    if isinstance(markers, pd.DataFrame):
        raise InputError("markers is a table. Pass a dict of gene lists, a list of genes or a Garnett file.")
    named = markers if isinstance(markers, Mapping) else {"": markers}
    lists = {
        str(name): [genes] if isinstance(genes, str) else list(map(str, genes))
        for name, genes in named.items()
    }
    if not any(lists.values()):
        raise InputError("markers is empty. Give at least one gene.")
    return lists


def _sums(
    expression: Expression, positions: NDArray[np.int32], labels: pd.Categorical, n_jobs: int | None
) -> NDArray[np.float64]:
    """For each label and gene, the sum of log1p of counts per 10,000, and the cells that detect it."""
    column_of = targets(positions, expression.genes.n_genes)
    codes, total = labels.codes.astype(np.int32), np.zeros((2, len(labels.categories), len(positions)))

    def add(block: Block) -> NDArray[np.float64]:
        block, sums = block.keep_columns(column_of).log1p(), np.zeros(total.shape)
        for values, out in zip((block.data, np.ones_like(block.data)), sums, strict=True):
            add_by_group(values, block.indices, block.indptr, codes[block.rows], out)
        return sums

    for _, sums in expression.map_blocks(add, total=TARGET_SUM, n_jobs=n_jobs):
        total += sums
    return total
