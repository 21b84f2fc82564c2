"""Turn probes into genes by a user's table."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from oncoverse.core.errors import InputError
from oncoverse.core.genes import known_share
from oncoverse.core.reading import parse_table, table_text

from .._input.cells import shown, text_of
from .._input.genes import grouped
from .._input.profiles import Source, merge_repeats, sources_of
from .._input.samples import ID_NAMES, is_numbered, names_in
from ..io._storable import build
from ._matching import match


def _symbol(cell: str) -> str:
    """One gene, or "" for a probe of none or of several."""
    # Affymetrix separates genes by "///", and gives a transcript as "accession // symbol // description".
    genes = {
        part.split("//")[-1 if "//" not in part else 1].strip()
        for part in re.split(r"///|[,;](?!.*//)(?! [a-z])", cell)
    }
    genes = set(filter(text_of, genes))
    return genes.pop() if len(genes) == 1 else ""


def _symbols_of(probes: Any, names: list[str]) -> list[str]:
    if isinstance(probes, Mapping | pd.Series):
        table = pd.Series(probes).rename_axis("probe").to_frame("gene")
    else:
        table = probes
        if not isinstance(probes, pd.DataFrame):
            table = parse_table(*table_text(probes), is_padded=True, id_names=ID_NAMES)
    columns = [] if is_numbered(table.index) else [names_in(table.index)]
    columns += [names_in(column) for _, column in table.items()]
    known = {spelling for name in names for spelling in (name, name.removeprefix("X"))}
    ids = max(columns, key=lambda column: len(known.intersection(column)), default=[])
    others = [column for column in columns if column is not ids]

    def symbol_share(column: list[str]) -> float:
        sample = [_symbol(cell) for cell in column[:: max(len(column) // 200, 1)]]
        return known_share([cell for cell in sample if not cell.startswith("ENS")] or [""]) + known_share(
            sample
        )

    rows = match(names, ids)
    if not others or (rows < 0).all():
        raise InputError(
            f"probes= has none of the expression's names, such as {shown(names, 3)}, with a gene beside it. "
            "Give the table of this platform, with a column of probes and one of gene symbols."
        )
    genes = max(others, key=symbol_share)
    if len(others) > 1 and not symbol_share(genes):
        raise InputError("No column of probes= holds gene symbols. Pass only the probes and their genes.")
    # A probe that is listed once for each of several genes.
    listed = pd.Series(list(map(_symbol, genes)), ids)
    n_genes = listed[listed != ""].groupby(level=0).nunique()
    chosen = listed[listed != ""].groupby(level=0).first()[n_genes == 1].to_dict()
    return [chosen.get(ids[row], "") if row >= 0 else "" for row in rows]


def with_genes(adata: AnnData, probes: Any) -> tuple[AnnData, int]:
    """Give the genes, merged as the tools merge them, and the number of probes that had no one gene."""
    genes = grouped(_symbols_of(probes, names_in(adata.var_names)))
    source = Source(next(sources_of(adata, None))[1].matrix, genes)
    if not len(source.columns):
        raise InputError("probes= gives no probe a single gene. Check its column of gene symbols.")
    places, verdict = genes.of_column[source.columns], source.verdict(None)
    values = np.vstack([merge_repeats(block, places, verdict) for _, block in source.blocks(source.columns)])
    var = pd.DataFrame({"n_probes": np.bincount(places)}, index=genes.names)
    return build(values, adata.obs, var), adata.n_vars - len(places)
