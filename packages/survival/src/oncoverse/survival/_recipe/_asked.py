"""Read the genes, pairs and results that users pass to the stages."""

from typing import Any

import pandas as pd

from oncoverse.core.errors import CoverageError, InputError
from oncoverse.core.options import listed

from .._cohorts import gene_names
from .._data import Cohort
from ._features import names_of, shared_genes

PAIR_COLUMNS = ["gene_a", "gene_b"]


def is_pairs(features: Any) -> bool:
    if isinstance(features, pd.DataFrame):
        return "gene" not in features
    return pd.api.types.is_list_like(features) and any(map(pd.api.types.is_list_like, features))


def asked_pairs(pairs: Any) -> pd.DataFrame:
    """Read a table with `PAIR_COLUMNS`, or couples of names."""
    if isinstance(pairs, pd.DataFrame):
        table = pairs.filter(PAIR_COLUMNS)
    else:
        rows = list(pairs) if pd.api.types.is_list_like(pairs) else [pairs]
        are_couples = all(pd.api.types.is_list_like(row) and len(row) == 2 for row in rows)
        table = pd.DataFrame(map(tuple, rows), columns=PAIR_COLUMNS) if are_couples else pd.DataFrame()
    if table.shape[1] != 2:
        raise InputError(
            f"Pairs must be a table with the columns {PAIR_COLUMNS}, or a list such as [('TP53', 'MDM2')]."
        )
    if table.empty:
        raise InputError("The list of pairs is empty. If it comes from a screen, relax the threshold.")
    names = listed(pd.unique(table.astype(str).to_numpy().ravel()))
    spelling = dict(zip(names, gene_names(names), strict=True))
    spelt = {side: table[side].astype(str).map(spelling) for side in PAIR_COLUMNS}
    return pd.DataFrame(spelt).drop_duplicates(ignore_index=True)


def measured(features: pd.DataFrame, cohorts: list[Cohort]) -> tuple[pd.DataFrame, pd.Index]:
    """Keep the genes or pairs that every cohort measures, and give their genes."""
    asked = pd.Index(features.to_numpy().ravel()).unique()
    shared = shared_genes({cohort.name: cohort.profiles for cohort in cohorts}, asked)
    kept = features[features.isin(shared).all(axis=1)]
    if kept.empty:
        raise CoverageError(
            f"In {names_of(cohorts)}: no pair has both of its genes measured. "
            f"Check names such as {list(asked.difference(shared)[:3])}."
        )
    return kept, shared


def stage_table(result: Any, in_model: str, in_stage: str, tool: str) -> pd.DataFrame:
    """Fetch a table from a model of the pipeline, or from the result of one of its stages."""
    table = result.tables.get(in_model) if hasattr(result, "tables") else getattr(result, in_stage, None)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"This plot draws the result of {tool}, or a model fitted with method='3s'.")
    return table
