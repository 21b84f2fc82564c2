from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncoverse.core.downloads import SCCANCER, Download
from oncoverse.core.errors import CoverageError, InputError
from oncoverse.core.expression import Expression, Scale, rna_of
from oncoverse.core.rowwise import Spearman, centred_ranks
from oncoverse.core.slots import check_key, write_columns

if TYPE_CHECKING:
    from anndata import AnnData

WEIGHTS = Download(
    "sccancer2/pcbc-stemsig.tsv",
    f"{SCCANCER}/inst/txt/pcbc-stemsig.tsv",
    "3caa050aaaff4f47e6ecb0903ad7a85dcf28153f47b9db15af812bbffb660370",
    "MIT (the scCancer repository); cite Malta et al. 2018",
)
MIN_GENES = 1000


def stemness(
    adata: AnnData,
    *,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "stemness",
    n_jobs: int | None = None,
) -> None:
    """Score stemness as scCancer does: each cell's Spearman correlation with the PCBC stem-cell weights.

    The score shifts with sequencing depth, so compare cells of similar depth. The weights (Malta et al. 2018)
    are downloaded on first use. See :doc:`/cell_states`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written. At least 1,000 of the
        12,953 weighted genes.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    key_added
        The name of the results, in place of `stemness`.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `obs["stemness"]`
        The correlation, which does not depend on the other cells. NaN for a cell with none of the genes.
    `obs["stemness_scaled"]`
        The same, stretched from 0 to 1 over these cells, as scCancer reports it.
    `uns["stemness"]`
        `params`; `input`; `depth_correlation`, Spearman's, of the score with the number of genes detected.
    """
    adata = rna_of(adata)
    check_key(key_added)
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    table = pd.read_table(WEIGHTS.fetch(), names=["gene", "weight"], keep_default_na=False)
    table["position"] = expression.genes.locate(table.gene.tolist())
    table = table[table.position >= 0].drop_duplicates("position")
    if len(table) < MIN_GENES:
        raise CoverageError(
            f"Only {len(table)} weighted genes are measured, and stemness needs {MIN_GENES:,}. Give the "
            "matrix before genes were filtered, with symbols or Ensembl ids in var_names."
        )
    spearman = Spearman(table.weight.to_numpy()[None])
    scores, n_detected = np.empty((2, adata.n_obs))
    for rows, result in expression.map_blocks(
        lambda block: (spearman.correlate(block)[:, 0], np.diff(block.indptr)),
        genes=table.position.to_numpy(np.int32),
        n_jobs=n_jobs,
    ):
        scores[rows], n_detected[rows] = result
    is_scored = np.isfinite(scores)
    if not is_scored.any():
        raise InputError(
            "No cell expresses any of the weighted genes. Check that the matrix holds expression."
        )
    ranks = np.array([centred_ranks(values[is_scored]) for values in (scores, n_detected)], dtype=float)
    with_depth = float(ranks[0] @ ranks[1] / (np.linalg.norm(ranks, axis=1).prod() or np.nan))

    above_lowest = scores - np.nanmin(scores)
    scaled = above_lowest / (np.nanmax(above_lowest) or np.nan)
    write_columns(adata, key_added, {key_added: scores, f"{key_added}_scaled": scaled})
    adata.uns[key_added] = {
        "params": {"weights": WEIGHTS.name},
        "input": expression.provenance() | {"n_weighted_genes_measured": len(table)},
        "depth_correlation": with_depth,
    }
