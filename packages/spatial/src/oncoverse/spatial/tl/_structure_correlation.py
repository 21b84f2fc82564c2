from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.expression import Scale
from oncoverse.core.gene_sets import GeneSets
from oncoverse.core.slots import check_new_key, given

from .._dependence import MIN_SPOTS, Floats, SpatialTest
from .._layout import Points
from .._results import record_of, write_result
from .._set_scores import Reading, SetMethod, keys_and_sets, linear_values
from .._slides import Slides
from .._slope_tables import (
    CONSTANT,
    TESTED,
    TOO_FEW,
    across_slides,
    complete_parts,
    part_of,
    replicates_of,
    stack,
    with_qvalues,
)

_COLUMNS = {"slide": str, "key": str, "n": int, "r": float, "pvalue": float, "qvalue": float, "status": str}


def structure_correlation(
    adata: Any,
    structure: str = "tls",
    *,
    gene_sets: GeneSets | None = "cancersea",
    keys: str | Sequence[str] | None = None,
    method: SetMethod = "relative",
    keep_shared: bool = False,
    sample_key: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "structure_correlation",
    n_jobs: int | None = None,
) -> None:
    """Correlate a structure's score with phenotypes, in each slide and across slides.

    The test allows for the likeness of neighbouring spots. See :doc:`/spatial_phenotypes`.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    structure
        The key under which :func:`structures` stored its result.
    gene_sets, method
        The sets to score, as in :func:`phenotypes`, or None.
    keys
        Genes, columns of `obs`, or DataFrames in `obsm` to correlate as well. They are taken as they are,
        even if they share genes with the structure's signature.
    keep_shared
        Keep the signature's genes in the sets, as scCancer2 does. They correlate with the score by
        construction, so by default they are left out.
    sample_key
        A column of `obs` that names each slide's patient. Slides of one patient then count once in `pooled`.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    key_added
        The name of the results.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `uns["structure_correlation"]`
        `params`, `input`, and tables. `correlations` has a row for each `slide` and `key`: `n` spots,
        Pearson's `r`, `pvalue`, `qvalue` (within the slide) and `status`. `pooled` tests `r` across slides on
        Fisher's scale, with its 95% interval `ci_low` to `ci_high`, and is empty for one slide. `coverage`
        names each set's genes that were `left_out`. `slides` counts the spots without a score.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added, structure)
    signature = record_of(slides.adata, structure, "tl.structures")["genes"]
    replicates, reading = replicates_of(slides, sample_key), Reading(layer, use_raw, scale, n_jobs)
    score = linear_values(slides, f"obs:{structure}_score", reading).to_numpy()[:, 0]
    values, record = keys_and_sets(slides, keys, gene_sets, method, reading, () if keep_shared else signature)

    tables, counts = [], []
    for slide in slides:
        rows = slide.rows[~np.isnan(score[slide.rows])]
        found = pd.concat(_correlate(values.iloc[rows].to_numpy(), score[rows], slides.xy[rows])).sort_index()
        tables.append(found.assign(slide=slide.name, key=values.columns))
        counts.append((slide.name, len(slide.rows), len(slide.rows) - len(rows)))
    table = with_qvalues(stack(tables, _COLUMNS))
    pooled = across_slides(
        table.assign(r=np.arctanh(table.r.clip(-0.9999, 0.9999))), ["key"], "r", 1 / (table.n - 3), replicates
    )
    pooled[["r", "ci_low", "ci_high"]] = np.tanh(pooled[["r", "ci_low", "ci_high"]])
    record |= {"correlations": table, "pooled": pooled}
    record["slides"] = pd.DataFrame(counts, columns=["slide", "n_spots", "n_left_out"])
    params = given(structure=structure, method=method, keep_shared=bool(keep_shared), sample_key=sample_key)
    write_result(slides, "tl.structure_correlation", key_added, params, record)


def _correlate(values: Floats, score: Floats, xy: Points) -> Iterator[pd.DataFrame]:
    for columns, rows in complete_parts(values):
        x, y = score[rows], part_of(values, rows, columns)
        table = pd.DataFrame({"n": len(x), "status": TOO_FEW if len(x) < MIN_SPOTS else CONSTANT}, columns)
        if len(x) >= MIN_SPOTS and np.ptp(x) > 0:
            slopes = SpatialTest(xy[rows], x)(y)
            is_tested = ~np.isnan(slopes.pvalue)
            table["r"] = (x - x.mean()) @ y / (len(x) * x.std() * np.where(is_tested, y.std(axis=0), np.nan))
            # The test is of bins. Where spots lean the other way, it is no support for their correlation.
            table["pvalue"] = np.where(table.r * slopes.slope < 0, 1.0, slopes.pvalue)
            table.loc[is_tested, "status"] = TESTED
        yield table
