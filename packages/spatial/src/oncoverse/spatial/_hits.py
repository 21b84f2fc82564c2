"""The significant rows of `tl.boundary_interactions`, as its plot and its summary read them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.options import check_sizes

from ._results import of_library, record_of
from ._spatialdata import table_of


@dataclass(frozen=True)
class Hits:
    """`rows` are the hits, the best first, each with its `direction`. `measure` is the column judged."""

    table: pd.DataFrame
    rows: pd.DataFrame
    record: dict[str, Any]
    measure: str
    alpha: float

    @property
    def rule(self) -> str:
        return f"{'q' if self.measure == 'qvalue' else 'uncorrected p'} < {self.alpha:g}"

    @property
    def why_none(self) -> str:
        if self.record["boundaries"].empty:
            return (
                f"No boundary has {self.record['params']['min_spots']} spots or more, so nothing was tested."
            )
        return f"No interaction has {self.rule}, of {len(self.table):,} tested."

    def leading(self, n: int, per_gene: int) -> pd.DataFrame:
        """Up to `n` hits a direction. A raised gene makes hits of all its pairs, so it gets `per_gene`."""
        rows = self.rows
        is_ligand = rows.ligand_mean - rows.ligand_across >= rows.receptor_mean - rows.receptor_across
        driver = rows.ligand.astype(str).where(is_ligand, rows.receptor.astype(str))
        rows = rows[rows.groupby([rows.direction, driver]).cumcount() < per_gene]
        return rows.assign(place=rows.groupby("direction").cumcount()).query(f"place < {n}")


def find_hits(
    adata: Any, key: str, table_key: str | None, library: str | None, alpha: float, **counts: int
) -> Hits:
    adata = table_of(adata, table_key)
    record = record_of(adata, f"{key}_info", "tl.boundary_interactions")
    if not isinstance(table := adata.uns.get(key), pd.DataFrame):
        raise InputError(
            f"uns[{key!r}] is not the table of interactions. Run tl.boundary_interactions again."
        )
    if not 0 < alpha <= 1:
        raise InputError(f"alpha must be above 0 and at most 1, not {alpha!r}.")
    check_sizes(1, **counts)
    table = of_library(table, library, record["slides"])
    measure = "pvalue" if record["params"]["method"] == "sccancer2" else "qvalue"
    rows = table[table[measure] < alpha].sort_values(["pvalue", "strength"], ascending=[True, False])
    where = (
        ["slide"] * (len(record["slides"]) > 1) + ["source", "target"] + ["boundary"] * ("boundary" in table)
    )
    pattern = (
        "{slide}: " * ("slide" in where) + "{source} → {target}" + " (#{boundary})" * ("boundary" in where)
    )
    directions = [pattern.format_map(cast(Any, row)) for row in rows[where].to_dict("records")]
    return Hits(
        table, rows.assign(direction=pd.Series(directions, rows.index, object)), record, measure, alpha
    )
