"""Labelled cells, as every recipe receives them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Block, Expression, rna_of
from oncoverse.core.slots import MISSING, by_name, naming, obs_groups

from .._labels import UNLABELLED, check_named, read_labels
from .._models.simple import gene_taker

_CLASSES = {"malignant": 1, "normal": 0, "unlabelled": UNLABELLED}


@dataclass(frozen=True)
class LabelledData:
    """One data set. A recipe must learn nothing from cells that are `UNLABELLED`: they may be held out.

    `labels` are 1 for malignant and 0 for normal. `samples` is None unless the user named them.
    """

    name: str
    expression: Expression
    labels: NDArray[np.int8]
    samples: pd.Categorical[Any] | None
    cell_names: pd.Index
    cancer_type: str

    def has_both(self, n_cells: int) -> bool:
        """Tell whether there are this many malignant cells and this many normal ones."""
        return bool(min(np.sum(self.labels == 1), np.sum(self.labels == 0)) >= n_cells)

    def without(self, cells: NDArray[np.bool_]) -> LabelledData:
        """Hide the labels of these cells."""
        return replace(self, labels=np.where(cells, UNLABELLED, self.labels).astype(np.int8))


def read_datasets(
    data: Any,
    label_key: str,
    *,
    malignant_labels: str | Sequence[str] | None = None,
    sample_key: str | None = None,
    cancer_type_key: str | None = None,
    **source: Any,
) -> list[LabelledData]:
    """Read the `adata` of `tl.train`. `source` holds the options of `Expression`."""
    datasets, named = [], by_name(data, "data set")
    for name, one in named.items():
        with naming(name):
            adata = rna_of(one)
            labels = read_labels(adata, label_key, malignant_labels)
            if (labels == UNLABELLED).all():
                raise InputError(f"No cell has a label in obs[{label_key!r}]. Leave this data set out.")
            samples = None if sample_key is None else obs_groups(adata, sample_key, "sample_key")
            if samples is not None and (n_missing := np.sum((samples == MISSING) & (labels != UNLABELLED))):
                raise InputError(
                    f"{n_missing:,} labelled cells have no sample in obs[{sample_key!r}], so validation "
                    "could not keep patients apart. Fill the column in, or drop those cells."
                )
            cancer_type = name
            if cancer_type_key in adata.obs and (labels == 1).any():
                types = obs_groups(adata, cancer_type_key, "cancer_type_key")
                cancer_type = types.categories[int(np.bincount(types.codes[labels == 1]).argmax())]
            expression = Expression(adata, **source)
        datasets.append(LabelledData(name, expression, labels, samples, adata.obs_names, cancer_type))
    check_named(map(rna_of, named.values()), label_key, malignant_labels)
    check_both_classes([dataset.labels for dataset in datasets])
    return datasets


def check_both_classes(labels: Sequence[NDArray[np.int8]], cells: str = "labelled cells") -> None:
    for call in ("malignant", "normal"):
        if not any((one == _CLASSES[call]).any() for one in labels):
            raise InputError(
                f"None of the {cells} is {call}, and training needs both kinds. "
                "Check label_key and malignant_labels, or add a data set."
            )


def describe(datasets: Sequence[LabelledData]) -> pd.DataFrame:
    """A row a data set: its labels, and what was read."""
    return pd.DataFrame(
        {"dataset": data.name, "cancer_type": data.cancer_type}
        | {f"n_{call}": np.sum(data.labels == code) for call, code in _CLASSES.items()}
        | {key: data.expression.provenance()[key] for key in ("source", "scale", "n_genes")}
        for data in datasets
    )


def training_rows(
    datasets: Sequence[LabelledData], genes: Sequence[str], *, logged: bool, n_jobs: int | None
) -> tuple[sparse.csr_array, NDArray[np.int8]]:
    """Stack the labelled cells: counts per 10,000 of these genes, or log1p of that, and their labels."""

    def rows_of(data: LabelledData) -> list[sparse.csr_array]:
        take = gene_taker(data.expression, data.expression.genes.locate_symbols(genes))

        def read(block: Block) -> sparse.csr_array:
            block = take(block).take_rows(np.flatnonzero(data.labels[block.rows] != UNLABELLED))
            return (block.log1p() if logged else block).to_csr(len(genes))

        return [rows for _, rows in data.expression.map_blocks(read, n_jobs=n_jobs)]

    used = [data for data in datasets if (data.labels != UNLABELLED).any()]
    labels = np.concatenate([data.labels for data in used])
    matrix = sparse.vstack([rows for data in used for rows in rows_of(data)], format="csr")
    matrix.sort_indices()
    return matrix, labels[labels != UNLABELLED]
