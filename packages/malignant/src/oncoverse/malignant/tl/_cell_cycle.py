from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core import signatures
from oncoverse.core.errors import CoverageError, InputError
from oncoverse.core.expression import Block, Expression, Scale, rna_of
from oncoverse.core.markers import G2M_GENES, S_GENES
from oncoverse.core.slots import check_key, write_columns

if TYPE_CHECKING:
    from anndata import AnnData

PHASES = ("G1", "S", "G2M")
PHASE_COLOURS = ("#BBBBBB", "#E69F00", "#0072B2")
MIN_LISTED_GENES = 10
CYCLING_LEVEL = 0.25
# With fewer genes, counts per 10,000 are too far from those of a whole cell for a fixed level to hold.
MIN_GENES_FOR_LEVEL = 5000


def cell_cycle(
    adata: AnnData,
    *,
    rule: Literal["level", "scanpy"] = "level",
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "cell_cycle",
    n_jobs: int | None = None,
) -> None:
    """Score the S and G2/M genes of Tirosh et al. 2016, and call each cell's phase.

    It needs no download. See :doc:`/cell_states` for how the rules compare.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    rule
        Which cells are cycling. `"level"`: those where either list averages 0.25 or more, in
        ln(1 + counts per 10,000), whatever the other cells do; it needs 5,000 genes. `"scanpy"`: those where
        either score is 0 or more, as in scanpy and Seurat, which calls many resting cells.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    key_added
        The name of the results, in place of `cell_cycle`.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `obs["cell_cycle"]`
        `S` or `G2M` for a cycling cell, by its higher score, and `G1` for the rest, resting cells included.
        Missing for an empty cell.
    `obs["cell_cycle_s_score"]`, `obs["cell_cycle_g2m_score"]`
        Module scores, as in :doc:`/signatures`.
    `uns["cell_cycle"]`
        `params`, and `input` with the number of each list's genes measured.
    `uns["cell_cycle_colors"]`
        Colours for scanpy's plots.
    """
    adata = rna_of(adata)
    check_key(key_added)
    if rule not in ("level", "scanpy"):
        raise InputError(f"rule={rule!r} is not known. Use 'level' or 'scanpy'.")
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    lists = [found[found >= 0] for found in map(expression.genes.locate_symbols, (S_GENES, G2M_GENES))]
    n_s, n_g2m = map(len, lists)
    if min(n_s, n_g2m) < MIN_LISTED_GENES:
        raise CoverageError(
            f"Only {n_s} S and {n_g2m} G2/M genes are measured; a phase needs {MIN_LISTED_GENES} of each. "
            "Give the matrix before genes were filtered, with symbols or Ensembl ids in var_names."
        )
    if rule == "level" and expression.genes.n_genes < MIN_GENES_FOR_LEVEL:
        raise CoverageError(
            f"The data have {expression.genes.n_genes:,} genes; rule='level' needs {MIN_GENES_FOR_LEVEL:,}. "
            "Give the matrix before genes were filtered, or pass rule='scanpy', which calls resting cells."
        )
    expression.warn_if_scale_assumed()
    scores, levels = _scores_and_levels(expression, lists, n_jobs)
    is_cycling = levels.max(axis=1) >= CYCLING_LEVEL if rule == "level" else scores.max(axis=1) >= 0
    phases = np.where(np.isnan(scores[:, 0]), -1, np.where(is_cycling, 1 + scores.argmax(axis=1), 0))

    columns = {f"{key_added}_s_score": scores[:, 0], f"{key_added}_g2m_score": scores[:, 1]}
    write_columns(
        adata,
        key_added,
        {key_added: pd.Categorical.from_codes(phases, pd.Index(PHASES, dtype=object))} | columns,
    )
    coverage = {"n_s_genes_measured": n_s, "n_g2m_genes_measured": n_g2m}
    adata.uns[key_added] = {"params": {"rule": rule}, "input": expression.provenance() | coverage}
    adata.uns[f"{key_added}_colors"] = np.array(PHASE_COLOURS, dtype=object)


def _scores_and_levels(
    expression: Expression, lists: list[NDArray[np.int32]], n_jobs: int | None
) -> NDArray[np.float64]:
    module = signatures.module_scores(lists, signatures.bins_of(expression, n_jobs))

    def score(block: Block) -> NDArray[np.float64]:
        both = module(block.log1p())
        both[:, np.diff(block.indptr) == 0] = np.nan
        return both

    blocks = expression.map_blocks(score, total=signatures.TARGET_SUM, n_jobs=n_jobs)
    return np.concatenate([both for _, both in blocks], axis=1)
