from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.counts import cross_count
from oncoverse.core.errors import InputError
from oncoverse.core.expression import rna_of
from oncoverse.core.options import check_sizes, listed
from oncoverse.core.slots import MISSING, by_name, check_new_key, few_groups, given, members, naming

from .._jaccard import NO_LABEL, NOT_SEEN, Column, classical_mds, cluster, compare
from .._label_columns import categorical, lineage_column, read_labels, read_reference, reference_columns
from .._names import UNKNOWN

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
MAX_LABELS = 500  # Of one map.
MAX_COUNTS = 20_000_000  # Data sets times the pairs of labels of two columns.
_NAMES = ("lineage", "reference", "label", "other_reference", "other_label")


def similarity(
    adata: AnnData | Sequence[AnnData] | Mapping[str, AnnData],
    label_keys: str | Sequence[str] = (),
    *,
    references: str | Sequence[str] | None = None,
    dataset_key: str | None = None,
    lineage_key: str | None = None,
    by_lineage: bool = True,
    min_cells: int = 5,
    key: str = "tme",
    key_added: str = "similarity",
) -> None:
    """Map which labels of different references name the same cells. See :doc:`/subtype_comparison`.

    Two labels are as similar as the Jaccard index of their cells, averaged over data sets (Algorithm 1 of
    Chen et al. 2024). Cells are matched by position, so barcodes may repeat.

    Parameters
    ----------
    adata
        An object that :func:`annotate` has run on, or a list or dict of them, one a data set.
    label_keys
        Columns of `obs` whose labels join the map. One of them is compared only in the data sets that use it.
    references
        The columns of `obsm["tme_labels"]` to map. By default all.
    dataset_key
        A column of `obs` that names studies or samples. By default each object is one data set.
    lineage_key
        The column of `obs` by which cells are divided among maps. By default `"tme_lineage"`, if it is there.
    by_lineage
        If False, make one map of all cells.
    min_cells
        A label needs this many cells to be mapped. A data set counts towards a pair's mean if the two labels
        have this many cells in it between them; if none does, the data sets are pooled.
    key
        The `key_added` given to `annotate`.
    key_added
        The name of the results.

    Returns
    -------
    Nothing. Writes `uns["similarity"]`, to every object given. Each table has a column `lineage`.

    `pairs`
        For each `label` of a `reference` and each `other_label` of an `other_reference`, most similar first:
        the mean `jaccard` and its `variance` over `n_datasets`, and the cells of all data sets that have both
        labels (`n_shared`) and either (`n_either`).
    `labels`
        The labels in the order of the tree's leaves, with `n_cells`, `mds_1` and `mds_2`.
    `tree`
        Ward's clustering, in the four columns of a SciPy linkage.
    `maps`
        Each map's size, and the share of the variance that each axis of the MDS shows.
    `left_out`
        Each label that has cells in a lineage but is not on its map, and why.
    `params`, `input`
        The parameters; the numbers of data sets, and of cells that had no lineage or no data set.
    """
    objects = {name: rna_of(one) for name, one in by_name(adata, "data set").items()}
    check_new_key(key_added, key)
    check_sizes(1, min_cells=min_cells)
    own = listed(label_keys)
    columns = _read_columns(objects, own, references, key)
    lineage_keys = [lineage_column(one, lineage_key, key) for one in objects.values()]
    lineage_key = next(filter(None, lineage_keys), None) if by_lineage else None
    lineage_parts, dataset_parts = [], []
    for name, one in objects.items():
        with naming(name):
            lineage_parts.append(few_groups(one, lineage_key, "lineage_key"))
            groups = few_groups(one, dataset_key, "dataset_key")
        # Two studies can both have a "sample 1".
        dataset_parts.append(
            groups.rename_categories({g: f"{name}: {g}" for g in groups.categories if g != MISSING})
        )
    lineages, datasets = _stack(lineage_parts), _stack(dataset_parts)
    has_lineage, has_dataset = ~lineages.isin([UNKNOWN, MISSING]), datasets != MISSING

    maps, left_out = [], []
    by_map = members(np.where(has_lineage & has_dataset, lineages.codes, -1), len(lineages.categories))
    for lineage, cells in zip(lineages.categories, by_map, strict=True):
        labels, kept = _choose_labels(columns, own, cells, datasets[cells], min_cells)
        left_out.append(labels[labels.reason != ""].assign(lineage=lineage))
        if kept:
            tables = _map(
                labels[labels.reason == ""].drop(columns="reason"), kept, datasets.codes[cells], min_cells
            )
            maps.append({name: table.assign(lineage=lineage) for name, table in tables.items()})
    if not maps:
        raise InputError(
            f"No lineage has two columns that each give one label to {min_cells} cells. Lower min_cells, "
            "or check that the columns label the same cells."
        )
    params = given(label_keys=own, references=[name for name in columns if name not in own])
    params |= given(dataset_key=dataset_key, lineage_key=lineage_key, min_cells=min_cells, key=key)
    counts = {
        "n_datasets": int(np.sum(datasets.categories != MISSING)),
        "n_cells_without_lineage": int(np.sum(~has_lineage)),
        "n_cells_without_dataset": int(np.sum(has_lineage & ~has_dataset)),
    }
    record = {name: _joined([one[name] for one in maps]) for name in maps[0]} | {
        "left_out": _joined(left_out)
    }
    logger.info(
        "Mapped %d labels and left %d out. %s", len(record["labels"]), len(record["left_out"]), counts
    )
    for one in objects.values():
        one.uns[key_added] = deepcopy({"params": params, "input": counts, **record})


def _read_columns(
    objects: dict[str, AnnData], own: list[str], references: str | Sequence[str] | None, key: str
) -> dict[str, pd.Categorical]:
    """Read each column across the objects. The cells of an object that lacks it are missing."""
    present = listed([name for one in objects.values() for name in reference_columns(one, key)])
    chosen = present if references is None else listed(references)
    if absent := [name for name in chosen if name not in present]:
        raise InputError(f"obsm['{key}_labels'] has no references {absent}. It has {present}.")
    if absent := [name for name in own if not any(name in one.obs for one in objects.values())]:
        raise InputError(f"label_keys names {absent}, which obs does not have.")
    if twice := [name for name in own if name in chosen]:
        raise InputError(f"{twice} name both a reference and a column of obs. Rename the column.")
    if len(chosen + own) < 2:
        raise InputError(
            f"A map needs two columns of labels, and there are only {chosen + own}. Run subtype.tl.annotate "
            "with several references, such as references='sccancer2', or name your own in label_keys."
        )

    def read(one: AnnData, name: str) -> pd.Categorical[Any]:
        if name in own and name in one.obs:
            return read_labels(one, name, key, "label_keys")
        if name not in own and name in reference_columns(one, key):
            return read_reference(one, key, name)
        return pd.Categorical.from_codes(np.zeros(one.n_obs, dtype=np.int8), pd.Index([MISSING]))

    return {name: _stack([read(one, name) for one in objects.values()]) for name in chosen + own}


def _stack(parts: list[pd.Categorical]) -> pd.Categorical:
    return pd.api.types.union_categoricals(parts)


def _choose_labels(
    columns: dict[str, pd.Categorical],
    own: list[str],
    cells: NDArray[np.intp],
    datasets: pd.Categorical,
    min_cells: int,
) -> tuple[pd.DataFrame, list[Column]]:
    """List the labels that these cells have, with a reason for any not to be mapped, and code the rest."""
    rows, kept, n_datasets = [], [], len(datasets.categories)
    for name, column in columns.items():
        codes, names = column.codes[cells], column.categories.to_numpy()
        counts = cross_count((datasets.codes, codes), (n_datasets, len(names)))
        sizes = counts.sum(axis=0) * (names != UNKNOWN) * (names != MISSING)
        is_kept = sizes >= min_cells
        rows += [
            (name, names[i], sizes[i], "" if is_kept[i] else "too few cells") for i in np.flatnonzero(sizes)
        ]
        if is_kept.any():
            recoded = np.select([is_kept, names == MISSING], [np.cumsum(is_kept) - 1, NOT_SEEN], NO_LABEL)
            # A reference offers every label everywhere. A study that lacks a name may have another for it.
            kept.append(Column(recoded.astype(np.int16)[codes], (counts[:, is_kept] > 0) | (name not in own)))
    labels = pd.DataFrame(rows, columns=["reference", "label", "n_cells", "reason"]).astype(
        {"n_cells": np.int64}
    )
    if len(kept) < 2:
        return labels.assign(reason=labels.reason.replace("", "no other column to compare with")), []
    *_, second, most = sorted(sizes := [column.is_offered.shape[1] for column in kept])
    if sum(sizes) > MAX_LABELS or n_datasets * second * most > MAX_COUNTS:
        raise InputError(
            f"One map would have {sum(sizes):,} labels in {n_datasets:,} data sets. The limits are "
            f"{MAX_LABELS} labels, and {MAX_COUNTS:,} for data sets times the pairs of two columns. Choose "
            "fewer references, or a coarser dataset_key."
        )
    return labels, kept


def _map(
    labels: pd.DataFrame, columns: list[Column], datasets: NDArray[np.integer], min_cells: int
) -> dict[str, pd.DataFrame]:
    references, names = labels.reference.to_numpy(), labels.label.to_numpy()
    ends = np.cumsum([0, *(column.is_offered.shape[1] for column in columns)])
    squares: dict[str, NDArray] = {}
    for i, j in combinations(range(len(columns)), 2):
        first, second = slice(*ends[i : i + 2]), slice(*ends[j : j + 2])
        for name, values in compare(columns[i], columns[j], datasets, min_cells).items():
            if name not in squares:
                squares[name] = np.zeros((len(names), len(names)), dtype=values.dtype)
            squares[name][first, second], squares[name][second, first] = values, values.T
    jaccard = np.nan_to_num(squares["jaccard"]) + np.eye(len(names))
    (order, tree), (places, shown) = cluster(jaccard), classical_mds(jaccard)

    one, other = np.nonzero(references[:, None] != references)
    ranked = np.lexsort((-squares["jaccard"][one, other], one))
    one, other = one[ranked], other[ranked]
    pairs = dict(zip(_NAMES[1:], (references[one], names[one], references[other], names[other]), strict=True))
    size = {"n_cells": len(datasets), "n_labels": len(names)}
    return {
        "pairs": pd.DataFrame(pairs | {name: square[one, other] for name, square in squares.items()}),
        "labels": labels.assign(mds_1=places[:, 0], mds_2=places[:, 1]).iloc[order],
        "tree": pd.DataFrame(tree, columns=["left", "right", "height", "n_labels"]),
        "maps": pd.DataFrame([size | {"mds_1_share": shown[0], "mds_2_share": shown[1]}]),
    }


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True)
    table.insert(0, "lineage", table.pop("lineage"))
    return table.assign(**{name: categorical(table[name]) for name in (*_NAMES, "reason") if name in table})
