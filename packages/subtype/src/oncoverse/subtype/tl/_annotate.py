from __future__ import annotations

import difflib
import logging
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.expression import Expression, Scale, rna_of
from oncoverse.core.slots import (
    MISSING,
    check_key,
    given,
    keep_previous,
    obs_groups,
    storable_columns,
    write_columns,
)

from .._colours import label_colours
from .._labelling import known_names, label_cells
from .._names import LINEAGES, REASONS, UNKNOWN, Reason
from .._own_lineages import read_lineages
from .._references.base import Annotation, Query, Reference
from .._references.loading import builtin, load_reference

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
Source = str | os.PathLike[str] | Reference
_COLUMNS = ("lineage", "subtype", "confidence", "lineage_confidence", "reason")


def annotate(
    adata: AnnData,
    *,
    references: Source | Sequence[Source] = "builtin",
    lineage_key: str | None = None,
    cluster_key: str | None = None,
    exclude: str | Iterable[str] = (),
    min_confidence: float = 0.5,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "tme",
    n_jobs: int | None = None,
) -> None:
    """Give each cell a lineage, and a subtype within it.

    Without `cluster_key`, a cell's labels never depend on the other cells. See :doc:`/reference_card` for the
    subtypes, their accuracy and its limits.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written. Human or mouse.
    references
        `"builtin"`, which ships with the package; `"sccancer2"`, the :doc:`published atlases
        </subtype_sccancer2>`; a reference from :func:`train`, or the path of its file; or a list of these.
        A cell's subtype comes from the first that is for its lineage. Lineages come from the first of
        `"builtin"` and `"sccancer2"` in the list, and otherwise from the built-in reference.
    lineage_key
        A column of `obs` with your own lineages, which are then kept. Usual spellings such as `T cells`,
        `CAFs` or `Malignant` are understood.
    cluster_key
        A column of `obs`. Each cell then takes the label that most of its cluster has, and the confidence is
        the share that agrees among the cells whose own labels are as fine. Unknown cells stay unknown. Cells
        without a cluster, or in one where no label or lineage has a majority, keep their own labels.
    exclude
        Labels that no cell may get. A built-in subtype goes with its descendants, and its cells fall back to
        the parent. The cells of an excluded lineage are unknown; `"fibroblast"` is that lineage, mural cells
        included. Other references give their next best label.
    min_confidence
        The built-in reference gives the finest subtype that has this probability, such as `CD8 T cell` if
        it cannot tell which kind. At 0 it always gives a finest subtype. It does not change the lineages.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    key_added
        The start of the results' names, in place of `tme`.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `obs["tme_lineage"]`, `obs["tme_lineage_confidence"]`
        `T/NK`, `B/plasma`, `myeloid`, `endothelial`, `fibroblast` (with mural cells), `epithelial` (with
        carcinoma and melanoma cells) or `unknown`; and its probability, if the built-in reference gave it.
    `obs["tme_subtype"]`, `obs["tme_confidence"]`
        The label and the probability that it is right; NaN for an unknown cell. For `"sccancer2"` it is
        the share of the atlases that agree, and NaN for NK and epithelial cells, which have no atlas.
    `obs["tme_reason"]`
        Why the subtype is `unknown`; missing for the other cells.
    `obsm["tme_labels"]`
        A column for each reference, or for each atlas of `"sccancer2"`, before any vote in clusters.
        A cell of a lineage that the column is not for has no value.
    `uns["tme"]`
        `params`; `input`, what was read; `references`, a table of those columns, with gene coverage.
    `uns["tme_lineage_colors"]`, `uns["tme_subtype_colors"]`
        Colours for scanpy's plots.
    """
    adata = rna_of(adata)
    check_key(key_added)
    _check_room(adata, key_added, cluster_key, lineage_key)
    if not isinstance(min_confidence, Real) or not 0 <= min_confidence <= 1:
        raise InputError(f"min_confidence must be a number from 0 to 1; got {min_confidence!r}.")
    clusters = None if cluster_key is None else obs_groups(adata, cluster_key, "cluster_key")
    if clusters is not None and MISSING in clusters.categories:
        clusters = clusters.remove_categories(MISSING)
    lineage = None if lineage_key is None else read_lineages(adata, lineage_key)
    chosen = _resolve(references)
    excluded = _check_excluded(exclude, chosen)
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    query = Query(expression, lineage, frozenset(excluded), n_jobs, float(min_confidence))
    result, own = label_cells(chosen, query, clusters)
    if (result.reason == Reason.TOO_FEW_GENES).all():
        raise InputError(
            "No cell expresses enough of the reference's genes. Check that the matrix holds expression."
        )
    expression.warn_if_scale_assumed()
    if expression.genes.species == "mouse" and any(reference.IS_HARMONISED for reference in chosen.values()):
        caveat = "Mouse genes were mapped to human ones. The reference is validated on human cells only."
        warnings.warn(caveat, OncoverseWarning, stacklevel=2)

    labels, table = _label_columns(chosen, own, adata.obs_names)
    lineages = _named(result.lineage, [*LINEAGES, UNKNOWN])
    subtypes = result.labels.remove_unused_categories()
    values = (
        lineages,
        subtypes,
        result.confidence,
        result.lineage_confidence,
        _named(result.reason, REASONS),
    )
    params = given(
        references=list(chosen),
        lineage_key=lineage_key,
        cluster_key=cluster_key,
        exclude=excluded or None,
        min_confidence=float(min_confidence),
    )
    write_columns(adata, key_added, {f"{key_added}_{k}": v for k, v in zip(_COLUMNS, values, strict=True)})
    if (slot := f"{key_added}_labels") in adata.obsm and key_added not in adata.uns:
        keep_previous(adata.obsm, slot, "obsm")
    adata.obsm[slot] = labels
    adata.uns[key_added] = {"params": params, "input": expression.provenance(), "references": table}
    for column, named in (("lineage", lineages), ("subtype", subtypes)):
        adata.uns[f"{key_added}_{column}_colors"] = np.array(label_colours(named.categories), dtype=object)
    logger.info("%d of %d cells are unknown.", np.sum(result.reason != Reason.NONE), adata.n_obs)


def _check_room(adata: AnnData, key: str, *inputs: str | None) -> None:
    if taken := [name for name in inputs if name in [f"{key}_{column}" for column in _COLUMNS]]:
        raise InputError(
            f"key_added={key!r} would overwrite obs[{taken[0]!r}], which is an input. Choose another."
        )
    if key in adata.uns and not (isinstance(adata.uns[key], Mapping) and "references" in adata.uns[key]):
        raise InputError(
            f"uns[{key!r}] holds something that annotate did not write. Choose another key_added."
        )


def _named(codes: Any, names: Sequence[str]) -> pd.Categorical[Any]:
    return pd.Categorical.from_codes(codes, pd.Index(list(names), dtype=object)).remove_unused_categories()


def _resolve(references: Source | Sequence[Source]) -> dict[str, Reference]:
    """Open each reference, and give it a name that no other has."""
    sources: Sequence[Any] = references if isinstance(references, list | tuple) else [references]
    if not sources:
        raise InputError("references is empty. Give 'builtin', 'sccancer2' or a trained reference.")
    chosen: dict[str, Reference] = {}
    for source in sources:
        if not isinstance(source, Reference):
            source = builtin() if isinstance(source, str) and source == "builtin" else load_reference(source)
        names = (source.name, *(f"{source.name}_{number}" for number in range(2, len(sources) + 2)))
        chosen[next(name for name in names if name not in chosen)] = source
    return chosen


def _check_excluded(exclude: str | Iterable[str], references: Mapping[str, Reference]) -> list[str]:
    names = sorted(set(map(str, exclude if pd.api.types.is_list_like(exclude) else [exclude])))
    known = known_names(references)
    for name in set(names) - known:
        close = difflib.get_close_matches(name, sorted(known), cutoff=0.4)
        hint = f"The closest are {close}." if close else "Reference.labels lists them."
        raise InputError(f"exclude names {name!r}, which is no label of {list(references)}. {hint}")
    return names


def _label_columns(
    references: Mapping[str, Reference], annotations: Mapping[str, Annotation], cells: pd.Index
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give each cell's labels, and a table that describes their columns."""
    columns, rows = [], []
    for name, reference in references.items():
        annotation = annotations[name]
        for atlas, labels in annotation.columns.items():
            columns.append(labels)
            rows.append((atlas, name, annotation.column_lineages[atlas]))
        if not annotation.columns:
            labels = annotation.labels.copy()
            if reference.lineages:
                labels[annotation.reason == Reason.OTHER_LINEAGE] = np.nan
            columns.append(labels)
            rows.append((name, name, ",".join(reference.lineages)))
    table = pd.DataFrame(rows, columns=["column", "reference", "lineages"], dtype=object)
    table["n_genes"] = [len(references[name].genes) for name in table.reference]
    table["n_genes_measured"] = [annotations[name].n_genes_measured for name in table.reference]
    table["column"] = storable_columns(list(table.column), cells.name)
    return pd.DataFrame(dict(zip(table.column, columns, strict=True)), index=cells), table
