"""The response tables of DriverPower and eMET: `binID, length, nMut, nSample, N`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from oncoverse.core.errors import InputError

from .._blocks import Ints
from .._cohort import INTERGENIC
from .._inputs import each
from .._regions.names import UNNAMED_TYPE, or_else, renamed, type_and_gene, type_named
from .._text import TextTable, plain_name, read_table, table_of
from .feature_tables import id_column, with_ids

WHAT = "a response table, with the columns binID, length and nMut"
COUNTS = {"length": "length", "nMut": "n_mutations", "nSample": "n_donors"}
KEPT = "kept"
# The files of a folder. DriverPower's tutorial names its own so.
PARTS = ("train", "test")
RESPONSE_FILE, FEATURE_FILE, GROUPS_FILE = "{}_y.tsv", "{}_feature.{}", "feature_groups.tsv"
FORMATS = ("hdf5", "tsv")


def counts_in(table: TextTable, column: str) -> Ints:
    counts = table.integers(column)
    table.refuse(counts < 0, column, "which is below zero")
    return counts.copy()


def ledger_of(fates: pd.Series) -> pd.DataFrame:
    return fates.rename("fate").value_counts().reset_index(name="n_rows")


def _is_header(fields: list[str]) -> bool:
    return {"binid", "length", "nmut"} <= set(map(plain_name, fields))


def _read(source: Any, kind: str, n_donors: int | None) -> tuple[pd.DataFrame, int]:
    if isinstance(source, pd.DataFrame):
        table = table_of(with_ids(source), "the response")
        if not _is_header(table.names):
            raise InputError(f"{table.source} must be {WHAT}. It has {table.names[:8]}.")
    else:
        table = read_table(source, is_header=_is_header, what=WHAT)
    if not len(table):
        raise InputError(f"{table.source} has no rows. Leave it out.")
    column = {plain_name(name): name for name in table.names}

    if "n" in column:
        sizes = table.integers(column["n"])
        n_donors = n_donors or int(sizes[0])
        table.refuse(sizes < 1, column["n"], "but a cohort has at least one donor")
        table.refuse(sizes != n_donors, column["n"], f"not {n_donors}. Read one cohort at a time")
    elif n_donors is None:
        raise InputError(f"{table.source} lacks the column N, the size of the cohort. Give it as n_donors=.")

    written = table.strings(key := id_column(table.names))
    ids = pd.Index(written.to_pandas(), dtype="str")
    table.refuse(ids == "", key, "but every row needs an id")
    table.refuse(ids.duplicated(), key, "as in an earlier row. Keep one")
    types, genes = type_and_gene(written)
    if "type" in column:
        types = or_else(renamed(table.strings(column["type"]), type_named), types)
    if "gene" in column:
        genes = table.strings(column["gene"])
    rows = pa.table({"type": types, "gene": genes}).to_pandas().set_axis(ids)
    if kind:
        rows["type"] = type_named(kind)
    is_test = not isinstance(source, pd.DataFrame) and Path(source).name.lower().startswith("test_y")
    rows.loc[rows["type"] == "", "type"] = UNNAMED_TYPE if is_test else INTERGENIC
    rows.loc[rows["type"].str.lower() == INTERGENIC, "type"] = INTERGENIC
    for theirs, ours in COUNTS.items():
        if theirs.lower() in column:
            rows[ours] = counts_in(table, column[theirs.lower()])
    if "n_donors" in rows:
        mutated, name = rows["n_donors"].to_numpy(), column["nsample"]
        table.refuse(
            mutated > rows["n_mutations"].to_numpy(), name, "which is more than nMut. Check the columns"
        )
        table.refuse(mutated > n_donors, name, f"which is more than the cohort's {n_donors} donors")
    return rows, n_donors


def read_responses(sources: Any, n_donors: int | None) -> tuple[pd.DataFrame, int]:
    """Give the rows of all tables, with those of a type together, and the size of the cohort."""
    parts = []
    for source, kind in each(sources):
        rows, n_donors = _read(source, kind, n_donors)
        parts.append(rows)
    if not parts or n_donors is None:
        raise InputError("There is no response table. Give a path or a DataFrame.")
    rows = pd.concat(parts)
    if rows.index.has_duplicates:
        raise InputError(
            f"{rows.index[rows.index.duplicated()][0]!r} is in two response tables. Keep one row."
        )
    codes, types = pd.factorize(rows["type"])
    return rows.iloc[np.lexsort([codes, (types == INTERGENIC)[codes]])], n_donors
