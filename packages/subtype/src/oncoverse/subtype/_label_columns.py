"""Read columns of labels, for the tools that count cells."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.counts import cross_count
from oncoverse.core.errors import InputError
from oncoverse.core.slots import MAX_GROUPS, MISSING, as_groups, check_few, few_groups

from ._names import UNKNOWN, UNRESOLVED
from ._vocabulary import tree

if TYPE_CHECKING:
    from anndata import AnnData


class Nested(NamedTuple):
    """Each pair of a lineage and a label that some cell has, by lineage, and each cell's row among them."""

    pairs: pd.DataFrame
    codes: NDArray[np.intp]


def reference_columns(adata: AnnData, key: str) -> list[str]:
    """Name the references whose labels `tl.annotate` wrote under `key`."""
    return list(getattr(adata.obsm.get(f"{key}_labels"), "columns", []))


def read_reference(adata: AnnData, key: str, column: str) -> pd.Categorical:
    return as_groups(adata.obsm[f"{key}_labels"][column])


def read_labels(adata: AnnData, column: str, key: str, argument: str = "label_key") -> pd.Categorical:
    """Read a column of `obs`, or else the labels of the reference of that name."""
    if adata.n_obs == 0:
        raise InputError("The object has no cells. Check the filter or subset that produced it.")
    references = reference_columns(adata, key)
    if isinstance(column, str) and column in adata.obs:
        return few_groups(adata, column, argument)
    if column in references:
        return check_few(read_reference(adata, key, column), column, argument)
    raise InputError(
        f"{argument}={column!r} is not a column of obs or of obsm['{key}_labels']. Run subtype.tl.annotate "
        f"first, or name one of {[*list(adata.obs)[:30], *references]}."
    )


def mark_unresolved(labels: pd.Categorical) -> pd.Categorical:
    """Rename a built-in subtype that stands beside finer ones, or its count would pass for their total."""
    subtypes, names = tree(), labels.categories.drop([UNKNOWN, MISSING], errors="ignore")
    nodes = subtypes.names.get_indexer(names)
    if (nodes < 0).any():
        return labels
    has_finer = subtypes.within[np.ix_(nodes, nodes)].sum(axis=0) > 1
    return labels.rename_categories({name: name + UNRESOLVED for name in names[has_finer]})


def is_nested(labels: pd.Categorical, lineages: pd.Categorical) -> bool:
    counts = cross_count((labels.codes, lineages.codes), (len(labels.categories), len(lineages.categories)))
    return bool(np.all(np.sum(counts > 0, axis=1)[~labels.categories.isin([UNKNOWN, MISSING])] <= 1))


def lineage_column(adata: AnnData, lineage_key: str | None, key: str) -> str | None:
    """Give `lineage_key`, or else the column of lineages that `tl.annotate` wrote, if it did."""
    return lineage_key or (f"{key}_lineage" if f"{key}_lineage" in adata.obs else None)


def categorical(values: Iterable[str]) -> pd.Categorical:
    """Keep the order of first appearance, which is the order in which plots draw."""
    codes, names = pd.factorize(np.array(list(values), dtype=object))
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))


def nest(lineages: pd.Categorical, labels: pd.Categorical) -> Nested:
    n_labels = len(labels.categories)
    joined = lineages.codes.astype(np.intp) * n_labels + labels.codes
    is_seen = np.bincount(joined) > 0
    if is_seen.sum() > MAX_GROUPS:
        raise InputError(
            f"There are {is_seen.sum():,} pairs of a lineage and a label, and the limit is {MAX_GROUPS:,}. "
            "Check that lineage_key names a column of a few lineages."
        )
    lineage, label = np.divmod(np.flatnonzero(is_seen), n_labels)
    pairs = pd.DataFrame(
        {"lineage": categorical(lineages.categories[lineage]), "label": categorical(labels.categories[label])}
    )
    return Nested(pairs, (np.cumsum(is_seen) - 1)[joined])


def crossed(rows: pd.DataFrame, columns: pd.DataFrame, **values: NDArray) -> pd.DataFrame:
    """Make a long table from arrays, whose rows and columns the two tables describe."""
    row, column = np.divmod(np.arange(len(rows) * len(columns)), len(columns))
    names = {name: table[name].array[at] for table, at in ((rows, row), (columns, column)) for name in table}
    return pd.DataFrame(names | {name: array.ravel() for name, array in values.items()})
