from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.compute import thread_count
from oncoverse.core.expression import Block, Expression, Scale
from oncoverse.core.signatures import TARGET_SUM
from oncoverse.core.slots import check_new_key, given
from oncoverse.core.statistics import benjamini_hochberg, gene_names
from oncoverse.core.values import find_columns, locate_genes, numbers_of

from .._autocorrelation import GlobalMoran
from .._results import write_result
from .._slides import Slides
from .._weights import Weights, check_weights, slide_weights

logger = logging.getLogger("oncoverse")


def moran(
    adata: Any,
    keys: str | Sequence[str] | None = None,
    *,
    weights: Weights = "auto",
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "moran",
    n_jobs: int | None = None,
) -> None:
    """Measure how far genes or scores cluster in space, by global Moran's I, within each slide.

    See :doc:`/spatial_structures`.

    Parameters
    ----------
    adata
        An AnnData, MuData or SpatialData.
    keys
        Genes, read as log1p of counts per 10,000; numeric or boolean columns of `obs`; or a table in `obsm`,
        or its columns. By default every gene. Spots without a value are left out.
    weights
        `"auto"`: 1/d² within 2.5 spacings on a lattice, and the 18 nearest on scattered cells.
        `"sccancer2"`: 1/d² within 2.5 times the slide's smallest distance. `"graph"`: the neighbour graph.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData.
    key_added
        Where to store the result.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `uns["moran"]`
        `params`; `input`, if genes were read; `moran`, a row for each slide and key, highest first: `slide`,
        `key`, `I`, `z`, `pvalue_normal` (esda's `p_rand`), `pvalue` (two-sided, allowing for skewed values)
        and `qvalue` (Benjamini-Hochberg within the slide). A constant key has NaN.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added)
    check_weights(weights)
    threads = thread_count(n_jobs)
    found = {} if keys is None else find_columns(slides.adata, keys)
    columns = {name: numbers_of(name, column) for name, column in found.items() if column is not None}
    genes: Any = [name for name in found if name not in columns]
    record: dict[str, Any] = {}
    if keys is None or genes:
        expression = Expression(slides.adata, layer=layer, use_raw=use_raw, scale=scale)
        asked = None if keys is None else locate_genes(slides.adata, expression, genes)
        genes = gene_names(expression) if keys is None else genes
        matrix, record["input"] = _logged(expression, asked, n_jobs), expression.provenance()

    tables = []
    for slide in slides.tissues():
        test = GlobalMoran(slide_weights(slides, slide, weights))
        parts = [pd.DataFrame(test.of_values(values[slide.rows]), [name]) for name, values in columns.items()]
        if len(genes):
            of_all = pd.DataFrame(test.of_genes(matrix, slide.rows, expression.genes.n_genes, threads))
            parts.append((of_all if asked is None else of_all.iloc[asked]).set_axis(genes))
        table = pd.concat(parts).sort_values("I", ascending=False, kind="stable")
        table = table.rename_axis("key").reset_index().assign(qvalue=benjamini_hochberg(table["pvalue"]))
        table.insert(0, "slide", slide.name)
        tables.append(table)
        if n_islands := np.count_nonzero(test.margins == 0):
            logger.warning(
                "%d of the %d spots of %r have no neighbour under weights=%r.",
                *(n_islands, len(slide.rows), slide.name, weights),
            )
    record["moran"] = pd.concat(tables, ignore_index=True)
    write_result(slides, "tl.moran", key_added, given(keys=keys, weights=weights), record)


def _logged(expression: Expression, genes: NDArray[np.int32] | None, n_jobs: int | None) -> Block:
    """Hold the stored values of these genes at once, since a spot's neighbours may be in any block."""
    target = np.full(expression.genes.n_genes, -1, dtype=np.int32)
    if genes is not None:
        target[genes] = genes

    def read(block: Block) -> tuple[NDArray, NDArray, NDArray]:
        block = (block if genes is None else block.keep_columns(target)).log1p()
        return block.data.copy(), block.indices.copy(), np.diff(block.indptr)

    expression.warn_if_scale_assumed()
    parts = [part for _, part in expression.map_blocks(read, total=TARGET_SUM, n_jobs=n_jobs)]
    data, indices, lengths = map(np.concatenate, zip(*parts, strict=True))
    return Block(0, data, indices, np.concatenate([[0], lengths.cumsum()]))
