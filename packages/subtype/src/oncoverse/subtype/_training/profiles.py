"""Draw cells from mean profiles. The log of a mean is not the mean of logs, so profiles cannot stand in."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.errors import InputError, ScaleError

from .labels import MAX_LABELS

if TYPE_CHECKING:
    from anndata import AnnData

CELLS_PER_LABEL = 60
MOLECULES, DEPTH_SD = 2500, 0.5
# What a table does not show: how real cells of a label vary. Each gene of each cell is scaled at random, and
# part of each cell comes from another label.
GENE_SD, MAX_MIXED = 1.5, 0.4
MAX_LOGGED, LEAST_PEAK = 25, 40


def _checked(table: pd.DataFrame, is_linear: bool) -> NDArray[np.float64]:
    """Give labels by genes, each label summing to 1."""
    if not 2 <= table.shape[1] <= MAX_LABELS or table.shape[0] < table.shape[1]:
        raise InputError(
            f"A table of profiles has a row for each gene and a column for each of 2 to {MAX_LABELS} labels; "
            f"this one has {table.shape[0]:,} rows and {table.shape[1]:,} columns. Transpose it if need be."
        )
    if text := [name for name, dtype in table.dtypes.items() if dtype.kind not in "fiu"]:
        raise InputError(f"The columns {text[:10]} hold no numbers. Put the genes in the index: index_col=0.")
    if pd.api.types.is_numeric_dtype(table.index):
        raise InputError("The index of a table of profiles must name the genes; this one holds numbers.")
    if (names := table.columns.map(str)).has_duplicates:
        raise InputError(f"Two profiles are named {names[names.duplicated()][0]!r}. Rename or merge them.")
    values = table.to_numpy(np.float64, na_value=np.nan).T
    if len(faulty := names[~np.isfinite(values).all(axis=1) | ~values.any(axis=1)]):
        raise InputError(
            f"The profiles {list(faulty[:10])} are all zero, or have NaN or infinite values. Drop them, or "
            "the genes that they do not measure."
        )
    # On a linear scale a few genes tower over the rest, whatever the unit.
    peak = np.median(values.max(axis=1) * np.sum(values > 0, axis=1) / values.sum(axis=1))
    looks_logged = len(table) >= 200 and 1 < values.max() < MAX_LOGGED and peak < LEAST_PEAK
    if values.min() < 0 or (looks_logged and not is_linear):
        raise ScaleError(
            "The profiles look logged or scaled. Give mean counts, CPM or TPM, taking the mean before any "
            "log. If they are such means, pass scale='linear'."
        )
    return values / values.sum(axis=1, keepdims=True)


def simulate_cells(table: pd.DataFrame, rng: np.random.Generator, *, is_linear: bool) -> AnnData:
    """Give counts, with each cell's profile in `obs["label"]`. `is_linear` is the user's word."""
    from anndata import AnnData

    profiles = _checked(table, is_linear)
    n_labels, n_genes = profiles.shape
    codes = np.repeat(np.arange(n_labels), CELLS_PER_LABEL)
    # Cells take their gene factors from one long draw, each from its own start.
    factors = rng.lognormal(0, GENE_SD, 2 * n_genes)
    genes, counts = [], []
    for code in codes:
        mixed = rng.uniform(0, MAX_MIXED)
        rates = (1 - mixed) * profiles[code] + mixed * profiles[rng.integers(n_labels)]
        edges = np.cumsum(rates * factors[rng.integers(n_genes) :][:n_genes])
        places = np.sort(rng.uniform(0, edges[-1], int(MOLECULES * rng.lognormal(0, DEPTH_SD))))
        drawn, times = np.unique(np.searchsorted(edges[:-1], places, side="right"), return_counts=True)
        genes.append(drawn.astype(np.int32))
        counts.append(times.astype(np.float32))
    arrays = np.concatenate(counts), np.concatenate(genes), np.cumsum([0, *map(len, genes)])
    adata = AnnData(sparse.csr_matrix(arrays, shape=(len(codes), n_genes)))
    adata.var["gene"] = table.index.map(str).to_numpy()  # Unlike the index, a column may repeat a name.
    adata.obs["label"] = pd.Categorical.from_codes(codes, table.columns.map(str))
    return adata
