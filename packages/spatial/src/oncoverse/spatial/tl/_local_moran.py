from __future__ import annotations

import logging
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Scale
from oncoverse.core.slots import check_new_key
from oncoverse.core.values import read_values

from .._autocorrelation import QUADRANTS, check_fdr, local_moran_table
from .._results import write_result
from .._slides import Slides
from .._weights import Weights, check_weights, slide_weights

logger = logging.getLogger("oncoverse")
MAX_PERMUTATIONS = 100_000


def local_moran(
    adata: Any,
    key: str,
    *,
    weights: Weights = "auto",
    n_permutations: int = 0,
    fdr: float = 0.05,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "local_moran",
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> None:
    """Find where a gene or score is high or low among its like, by local Moran's I, within each slide.

    See :doc:`/spatial_structures`.

    Parameters
    ----------
    adata
        An AnnData, MuData or SpatialData.
    key
        A gene, read as log1p of counts per 10,000, or a numeric or boolean column of `obs` or of a table in
        `obsm`.
    weights
        As in :func:`oncoverse.spatial.tl.moran`.
    n_permutations
        Take p-values from this many conditional permutations, up to 100,000, and not from their moments.
        No p-value is then below 2 / (n_permutations + 1), so a small patch needs many to pass the FDR.
    fdr
        The q-value below which a spot is named by its quadrant.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData.
    key_added
        Where to store the result.
    rng
        A seed or generator for the permutations.
    n_jobs
        Threads for reading a gene. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes the following. A spot without a value or a neighbour has missing results.

    `obs["local_moran"]`
        `high-high`, `low-high`, `low-low` or `high-low` (the spot, then its neighbours, beside the slide's
        mean), or `not significant`.
    `obsm["local_moran"]`
        A DataFrame: `I`, `z`, `pvalue_normal`, `pvalue` (two-sided, allowing for skewed values), `qvalue`
        (Benjamini-Hochberg within the slide) and `quadrant`.
    `uns["local_moran"]`
        `params`; `input`, if a gene was read; `n_untested`.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added, key)
    check_weights(weights)
    check_fdr(fdr)
    if not (isinstance(n_permutations, Integral) and 0 <= n_permutations <= MAX_PERMUTATIONS):
        raise InputError(f"n_permutations must be from 0 to {MAX_PERMUTATIONS:,}; got {n_permutations!r}.")
    read = read_values(slides.adata, key, layer=layer, use_raw=use_raw, scale=scale, n_jobs=n_jobs)
    if read.shape[1] != 1:
        raise InputError(f"key must name one gene or column, and it gives {list(read)[:10]}. Choose one.")
    values = np.where(slides.in_tissue, read.to_numpy()[:, 0], np.nan)
    seed = int(np.random.default_rng(rng).integers(2**63))
    tables = [
        local_moran_table(values[slide.rows], slide_weights(slides, slide, weights), n_permutations, seed)
        for slide in slides
    ]
    order = np.argsort(np.concatenate([slide.rows for slide in slides]))
    table = pd.concat(tables).iloc[order].set_axis(slides.adata.obs_names)
    reason = "they have no value or no neighbour, or their slide has one value throughout"
    if (n_untested := int(table["I"].isna().sum())) == len(table):
        raise InputError(f"No spot can be tested for {key!r}: {reason}. Check the key and the weights.")
    if n_untested:
        logger.warning("%d of %d spots were not tested for %r: %s.", n_untested, len(table), key, reason)
    codes = np.where(table["qvalue"] >= fdr, len(QUADRANTS), table["quadrant"].cat.codes)
    write_result(
        slides,
        "tl.local_moran",
        key_added,
        {"key": str(read.columns[0]), "weights": weights, "n_permutations": n_permutations, "fdr": fdr},
        {"n_untested": n_untested, **{str(name): about for name, about in read.attrs.items()}},
        obs={key_added: pd.Categorical.from_codes(codes, pd.Index([*QUADRANTS, "not significant"]))},
        obsm={key_added: table},
    )
