"""Bulk tumour and normal samples, a cohort a cancer type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError, ScaleError
from oncoverse.core.expression import Expression, rna_of
from oncoverse.core.slots import by_name, naming, obs_groups

from .._labels import UNLABELLED, read_labels

if TYPE_CHECKING:
    from anndata import AnnData

MIN_SAMPLES = 5


@dataclass(frozen=True)
class Cohort:
    """Samples by genes on a linear scale. `labels` are 1 for tumour and 0 for normal."""

    name: str
    values: NDArray[np.float32]
    symbols: list[str | None]
    labels: NDArray[np.int8]


def read_bulk(
    bulk: Any, label_key: str, malignant_labels: str | Sequence[str] | None, cancer_type_key: str | None
) -> tuple[list[Cohort], pd.DataFrame]:
    """Give the cohorts that are large enough to test, and a table of them all."""
    cohorts = []
    for name, table in ({} if bulk is None else by_name(bulk, "bulk table")).items():
        with naming(name):
            adata = _as_anndata(table, [label_key, cancer_type_key])
            try:
                labels = read_labels(adata, label_key)
            except InputError:  # Its labels are not plain words, so they may be those that name the cells.
                labels = read_labels(adata, label_key, malignant_labels)
            is_split = cancer_type_key in adata.obs or not isinstance(bulk, Mapping | list | tuple)
            types = obs_groups(adata, cancer_type_key if is_split else None, "cancer_type_key")
            values, symbols = _linear_values(adata)
        for code, cancer_type in enumerate(types.categories):
            rows = (types.codes == code) & (labels != UNLABELLED)
            label = cancer_type if cancer_type_key in adata.obs else name
            cohorts.append(Cohort(label, values[rows], symbols, labels[rows]))
    summary = pd.DataFrame(
        [(cohort.name, np.sum(cohort.labels == 1), np.sum(cohort.labels == 0)) for cohort in cohorts],
        columns=["cohort", "n_tumour", "n_normal"],
    )
    summary["used"] = np.minimum(summary.n_tumour, summary.n_normal) >= MIN_SAMPLES
    if cohorts and not summary.used.any():
        raise InputError(
            f"No bulk cohort has {MIN_SAMPLES} tumour and {MIN_SAMPLES} normal samples. "
            f"Check the labels in {label_key!r}, or leave bulk out."
        )
    return [cohort for cohort, used in zip(cohorts, summary.used, strict=True) if used], summary


def _as_anndata(table: Any, keys: list[str | None]) -> AnnData:
    if not isinstance(table, pd.DataFrame):
        return rna_of(table)
    from anndata import AnnData

    if keys[0] not in table.columns:
        raise InputError(
            f"There is no column {keys[0]!r}. A bulk DataFrame has a row a sample, a column a gene, and a "
            "column that says tumour or normal; name it with bulk_label_key."
        )
    table = table.set_axis(np.arange(len(table)).astype(str))
    is_gene = np.array([kind.kind in "fiu" for kind in table.dtypes]) & ~table.columns.isin(keys)
    var = pd.DataFrame(index=table.columns[is_gene].astype(str))
    return AnnData(table.loc[:, is_gene].to_numpy(np.float32), obs=table.loc[:, ~is_gene], var=var)


def _linear_values(adata: AnnData) -> tuple[NDArray[np.float32], list[str | None]]:
    """Read as cells are read, except that negative values mean log2, as in most tables of TCGA."""
    try:
        expression = Expression(adata)
        return expression.to_csr().toarray(), expression.genes.symbols()
    except ScaleError:
        stored: Any = adata.to_memory().X
        logs = np.asarray(stored.toarray() if hasattr(stored, "toarray") else stored, dtype=np.float32)
        if not (logs < 0).any():
            raise
    # Genes differ from each other more than samples do, until each is centred.
    if logs.mean(axis=0).std() < 0.5 * np.median(logs.std(axis=0)) or logs.max() > 64:
        raise ScaleError(
            "The values are centred or z-scored, so genes cannot be ranked within a sample. "
            "Give counts, TPM or their logs."
        )
    expression = Expression(type(adata)(np.exp2(logs), var=adata.var), scale="linear")
    return expression.to_csr().toarray(), expression.genes.symbols()
