"""Score the immune and stromal content of bulk tumours."""

import logging
from typing import Any, Literal

import pandas as pd

from oncoverse.core.errors import CoverageError
from oncoverse.core.gene_sets import GeneSets
from oncoverse.core.slots import check_key, earlier_params, given, keep_previous, naming, storable_columns

from .._cohorts import ByCohort, for_cohort, handed_back, named, own_data, read_profiles, table_of
from .._immune.panel import Panel, labels_of
from .._input.cells import shown

logger = logging.getLogger("oncoverse")


def immune_scores(
    adata: Any,
    *,
    estimate: GeneSets | None = None,
    mcp_counter: GeneSets | None = None,
    cycle: GeneSets | None = None,
    gene_sets: GeneSets | None = None,
    method: Literal["mean", "ssgsea"] = "mean",
    min_coverage: float = 0.5,
    layer: ByCohort[str] | None = None,
    scale: ByCohort[str] | None = None,
    key_added: str = "immune",
) -> pd.DataFrame | None:
    """Score immune cell types, signatures of inflammation and checkpoints in each bulk sample.

    Those three families are built in. The others need their gene sets: a dict, a GMT file, or a table or
    file with a row for each gene of each set. A score compares patients of one cohort, not cell types.

    Parameters
    ----------
    adata
        An AnnData or DataFrame of bulk samples; or a MuData or dict of cohorts, each scored on its own.
    estimate
        ESTIMATE's stromal and immune sets, for its ssGSEA scores and their sum. They need expression levels
        of 1,000 genes or more.
    mcp_counter
        MCP-counter's markers, such as its `genes.txt`. A population's score is their mean log2 expression.
    cycle
        The steps of the cancer-immunity cycle, such as TIP's `signature annotation.txt`. A step scores its
        stimulatory genes less its inhibitory ones, which a column `Direction`, or names that end in
        `.positive` and `.negative`, tell apart.
    gene_sets
        Any other sets. A gene with a trailing `-` counts against its set.
    method
        How `cycle` and `gene_sets` are scored: by mean log2 expression, or by ssGSEA as `estimate` is.
    min_coverage
        A set is scored if this share of its genes is measured, and at least two if it has several.
    layer, scale
        How expression is read, as in :func:`predict`.
    key_added
        The key in `obsm` and `uns`.

    Returns
    -------
    For a DataFrame, a new one of the scores, with the record in `attrs`; for a dict, those of its DataFrames
    under their cohorts' names. An AnnData gets:

    `obsm["immune"]`
        A column for each set that was scored, named as in `"cell types: B cells"`.
    `uns["immune"]`
        `params`, and `features`: every set's `column`, `family`, `method`, `n_genes`, `n_measured` and
        `missing` genes, and the `reason` if it has no score.
    """
    check_key(key_added)
    panel = Panel.of(estimate, mcp_counter, cycle, gene_sets, method, min_coverage)
    cohorts, found = named(adata, layer, scale), {}
    for name, data in cohorts.items():
        with naming(name):
            profiles = read_profiles(data, layer=for_cohort(layer, name), scale=for_cohort(scale, name))
            features, index = panel.score(profiles), table_of(data).index
            table = features.table.assign(column=storable_columns(labels_of(features.table), index.name))
            is_scored = (table.reason == "").to_numpy()
            if not is_scored.any():
                raise CoverageError(
                    f"No set has enough of its genes among {shown(profiles.genes, 4)}. Name the genes by "
                    "their symbols or Ensembl ids, and pass all that were measured."
                )
        if n := (~is_scored).sum():
            logger.warning("In %r, %d of %d sets have no score; 'features' says why.", name, n, len(table))
        params = given(method=method, min_coverage=min_coverage, layer=for_cohort(layer, name))
        scores = pd.DataFrame(features.values[:, is_scored], index, table.column[is_scored].tolist())
        found[name] = scores, table, params | {"scale": profiles.scale}

    tables = {}
    for name, data in own_data(adata).items():
        scores, table, params = found[name]
        if isinstance(data, pd.DataFrame):
            # pandas compares attrs when it joins tables, which a DataFrame in them would break.
            scores.attrs = {"params": params, "features": table.to_dict("list")}
            tables[name] = scores
            continue
        if key_added in data.obsm and "min_coverage" not in earlier_params(data, key_added):
            keep_previous(data.obsm, key_added, "obsm")
        data.obsm[key_added] = scores
        data.uns[key_added] = {"params": params, "features": table}
    return handed_back(adata, tables)
