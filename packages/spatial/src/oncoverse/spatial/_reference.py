"""Cell types' mean profiles, from labelled cells or from a table, on the genes of a slide."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import CoverageError, InputError, ScaleError
from oncoverse.core.expression import Block, Expression, Scale, rna_of
from oncoverse.core.genes import GeneIndex, restore_dates
from oncoverse.core.reading import parse_table, read_text
from oncoverse.core.rowwise import add_by_group
from oncoverse.core.slots import MISSING, naming, obs_groups
from oncoverse.core.statistics import gene_names

from ._molecules import restore_counts

MAX_TYPES, MIN_GENES = 100, 20
MAX_BYTES = 128 * 2**20


class Profiles(NamedTuple):
    """`values` are types by shared genes, and `genes` are those genes' positions on the slide."""

    names: list[str]
    genes: NDArray[np.int32]
    values: NDArray[np.float64]


def read_profiles(
    reference: Any, label_key: str | None, scale: Scale | None, genes: GeneIndex, n_jobs: int | None
) -> Profiles:
    with naming("reference"):
        if not isinstance(reference, str | os.PathLike | pd.DataFrame):
            return _from_cells(reference, label_key, scale, genes, n_jobs)
        if label_key is not None:
            raise InputError("label_key is for an AnnData of cells. For a table of profiles, leave it out.")
        table = reference if isinstance(reference, pd.DataFrame) else _read_table(Path(reference))
        return _from_table(table, scale, genes)


def _read_table(path: Path) -> pd.DataFrame:
    if not path.is_file() or path.suffix == ".h5ad":
        raise InputError(f"{path} is not a file of CSV or TSV. For cells, pass anndata.read_h5ad(path).")
    table = parse_table(path, read_text(path, MAX_BYTES), is_padded=True)
    table = table.where(table != "").dropna(how="all", axis=1)
    if table.empty:
        raise InputError(f"{path} has a header and no profiles.")
    # The names are the first column of words, wherever it stands.
    is_text = table.head(20).apply(pd.to_numeric, errors="coerce").isna().mean().to_numpy() > 0.5
    at = int(np.argmax(is_text))
    return table.set_axis(table.iloc[:, at].tolist()).loc[:, np.arange(table.shape[1]) != at]


def _from_cells(
    reference: Any, label_key: str | None, scale: Scale | None, genes: GeneIndex, n_jobs: int | None
) -> Profiles:
    cells = rna_of(reference)
    if label_key is None:
        raise InputError(f"Name the column of cell types with label_key: one of {list(cells.obs)[:30]}.")
    labels = obs_groups(cells, label_key, "label_key")
    is_named = np.asarray(labels.categories != MISSING)
    _check_types(int(is_named.sum()))
    expression = Expression(cells, scale=scale)
    expression.warn_if_scale_assumed()
    shape, codes = (len(is_named), expression.genes.n_genes), labels.codes.astype(np.int64)

    def add(block: Block) -> NDArray[np.float64]:
        restore_counts(block, expression)
        sums = np.zeros(shape)
        add_by_group(*block.arrays, codes[block.rows], sums)
        return sums

    sums = sum((part for _, part in expression.map_blocks(add, n_jobs=n_jobs)), np.zeros(shape))
    found = _locate(expression.genes, list(map(str, gene_names(expression))), genes)
    return _shared(list(labels.categories[is_named]), sums[is_named], found)


def _from_table(table: pd.DataFrame, scale: Scale | None, genes: GeneIndex) -> Profiles:
    if scale not in (None, "counts", "linear", "cpm", "tpm", "fpkm"):
        raise ScaleError(
            "The mean of logs cannot be undone. Give the mean of counts, CPM or TPM, or the cells."
        )
    table = table.dropna(how="all").dropna(how="all", axis=1)
    in_rows, in_columns = (np.sum(genes.locate(list(map(str, names))) >= 0) for names in table.axes)
    if max(in_rows, in_columns) == 0:
        raise CoverageError(
            f"Neither the rows ({list(table.index[:3])}) nor the columns ({list(table.columns[:3])}) name "
            "genes of the slide. Put the genes first, or in the index, under one line of header."
        )
    table = table if in_rows >= in_columns else table.T
    _check_types(table.shape[1])
    names, spelled = ([str(name).strip() for name in axis] for axis in (table.columns, table.index))
    spelled = restore_dates(spelled, "the profiles")
    if len(set(names)) < len(names):
        raise InputError(f"Two profiles are named {max(names, key=names.count)!r}. Rename or merge them.")
    values = table.apply(pd.to_numeric, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if len(faults := np.argwhere(~np.isfinite(values) | (values < 0))):
        row, column = faults[0]
        raise InputError(
            f"{spelled[row]!r} in {names[column]!r} is {str(table.iloc[row, column])!r}. Profiles must be "
            "numbers, 0 or more. Drop other columns, and genes that are not measured."
        )
    # Linear expression has a long tail, whatever its unit: the top gene is far above the mean one.
    is_flat = values.max(axis=0) * np.count_nonzero(values, axis=0) < 30 * values.sum(axis=0)
    if scale is None and len(values) >= 200 and values.max() < 25 and is_flat.mean() > 0.5:
        raise ScaleError(
            "The profiles look logged. Give the mean of counts, CPM or TPM, or the cells. If they are such "
            "means, pass reference_scale='linear'."
        )
    own = GeneIndex(pd.DataFrame(index=spelled))
    first = np.unique(own.gene_of_column, return_index=True)[1]
    return _shared(names, values.T, _locate(own, [spelled[row] for row in first], genes)[own.gene_of_column])


def _check_types(n_types: int) -> None:
    if not 2 <= n_types <= MAX_TYPES:
        raise InputError(f"There must be 2 to {MAX_TYPES} cell types; there are {n_types:,}.")


def _locate(own: GeneIndex, names: list[str], genes: GeneIndex) -> NDArray[np.int32]:
    by_symbol = genes.locate_symbols([symbol or "" for symbol in own.symbols()])
    return np.where(by_symbol >= 0, by_symbol, genes.locate_spellings(names))


def _shared(names: list[str], values: NDArray[np.float64], found: NDArray[np.int32]) -> Profiles:
    genes, column = np.unique(found[found >= 0], return_inverse=True)
    if len(genes) < MIN_GENES:
        raise CoverageError(
            f"Only {len(genes)} genes are shared with the slide, and {MIN_GENES} are needed. Check that both "
            "name genes by symbol or Ensembl id."
        )
    merged = np.array([np.bincount(column, profile[found >= 0]) for profile in values])
    if empty := [name for name, profile in zip(names, merged, strict=True) if not profile.any()]:
        raise CoverageError(f"The types {empty} express none of the slide's genes. Drop them.")
    return Profiles(names, genes, merged)
