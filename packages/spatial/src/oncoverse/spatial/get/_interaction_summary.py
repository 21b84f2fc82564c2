from __future__ import annotations

from typing import Any

from .._hits import find_hits
from .._results import of_library


def interaction_summary(
    adata: Any,
    *,
    key: str = "boundary_interactions",
    alpha: float = 0.05,
    n_top: int = 5,
    per_gene: int = 1,
    library: str | None = None,
    table_key: str | None = None,
) -> str:
    """Describe the results of :func:`oncoverse.spatial.tl.boundary_interactions` in words.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    key
        The `key_added` of the results.
    alpha
        Hits have a q-value under this; for `method="sccancer2"`, a p-value.
    n_top, per_gene
        How many hits to list for each direction, and how many of them may owe most to the same gene.
    library, table_key
        The one slide to describe, and the table of a SpatialData.

    Returns
    -------
    Text to print: what was tested and left out, and each direction's best hits.
    """
    hits = find_hits(adata, key, table_key, library, alpha, n_top=n_top, per_gene=per_gene)
    record = hits.record
    contacts, isolated = (
        of_library(record[name], library, record["slides"]) for name in ("contacts", "isolated")
    )
    lines = [
        f"{len(hits.rows):,} of {len(hits.table):,} tests have {hits.rule}."
        if len(hits.rows)
        else hits.why_none,
        f"Boundaries of obs[{record['params']['cluster_key']!r}]: {contacts.n_boundaries.sum():,} kept, "
        f"{contacts.n_dropped_pieces.sum():,} dropped as under {record['params']['min_spots']} spots.",
        f"Pairs: {record['n_pairs']:,}, of which {record['n_unmeasured_pairs']:,} have an unmeasured gene.",
    ]
    if len(isolated):
        lines.append(f"Touching no other cluster: {', '.join(isolated.cluster.unique())}.")
    if len(hits.rows):
        lines.append("In brackets: a partner's expression on its own side, relative to the other side.")
    n_hits = hits.rows.direction.value_counts()
    for direction, rows in hits.leading(n_top, per_gene).groupby("direction", sort=False):
        lines += ["", f"{direction}: {n_hits[direction]:,} hit{'s' * int(n_hits[direction] > 1)}"]
        listed = rows.to_dict("records")
        pairs = [f"{_partner(row, 'ligand')} → {_partner(row, 'receptor')}" for row in listed]
        lines += [
            f"  {pair:<{max(map(len, pairs))}}  strength {row['strength']:6.1f}"
            f"  {hits.measure[0]} = {row[hits.measure]:.1e}"
            for pair, row in zip(pairs, listed, strict=True)
        ]
    return "\n".join(lines)


def _partner(row: dict[Any, Any], role: str) -> str:
    own, across = row[f"{role}_mean"], row[f"{role}_across"]
    return f"{row[role]} ({f'{own / across:.1f}x' if across else 'only here'})"
