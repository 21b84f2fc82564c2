from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from ..expression import Expression, rna_of
from ..gene_sets import GeneSets, coverage_table, match_sets

if TYPE_CHECKING:
    from anndata import AnnData


def gene_coverage(
    adata: AnnData, gene_sets: GeneSets, *, layer: str | None = None, use_raw: bool | None = None
) -> pd.DataFrame:
    """Report which genes of each set the data measure, under any of their names.

    Parameters
    ----------
    adata
        An AnnData, or a MuData with an RNA modality.
    gene_sets
        As in :func:`oncoverse.core.tl.score_signatures`.
    layer, use_raw
        The matrix whose genes count. By default, the one that the tools would read.

    Returns
    -------
    A row a set: `gene_set`, `n_genes`, `n_measured`, `coverage` and `missing`, a list of names.
    """
    matched = match_sets(gene_sets, Expression(rna_of(adata), layer=layer, use_raw=use_raw).genes)
    return coverage_table(matched).assign(missing=pd.Series([found.missing for found in matched.values()]))
