"""The recipe of Yu et al. 2025: calibrated labels, differential genes, logistic regression."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.expression import Block, Expression
from oncoverse.core.model_tables import with_tables
from oncoverse.core.modelfile import ModelFile
from oncoverse.core.statistics import wilcoxon_genes

from .._labels import UNLABELLED
from .._models.linear import Linear
from .._models.seurat import mitochondrial_genes
from . import signatures
from .bulk import Cohort
from .datasets import LabelledData, check_both_classes, training_rows

MIN_GENES, MAX_GENES, MAX_MITOCHONDRIAL = 200, 8000, 0.5
MIN_LOG2_FOLD_CHANGE, MAX_PVALUE, MIN_SHARE = 0.5, 0.01, 0.2
MIN_GROUP_CELLS = 3  # Seurat's.
REASONS = (
    "",
    f"under {MIN_GENES} genes",
    f"over {MAX_GENES:,} genes",
    f"over {MAX_MITOCHONDRIAL:.0%} mitochondrial",
    "no signature supports the malignant label",
)


class FinderRecipe:
    """Holds what needs no cell's label. `fit` does all the rest, so that validation can repeat it."""

    def __init__(
        self,
        datasets: Sequence[LabelledData],
        cohorts: Sequence[Cohort],
        candidates: Any,
        gene_group: str | None,
        n_top_genes: int | None,
        n_jobs: int | None,
    ) -> None:
        self._gene_group, self._n_top_genes, self._n_jobs = gene_group, n_top_genes, n_jobs
        self._quality = [_quality_reasons(data.expression, n_jobs) for data in datasets]
        self._activity = [
            signatures.activity(
                data.expression.to_csr(), data.expression.genes.symbols(), candidates, "cells", n_jobs
            )
            for data in datasets
        ]
        self._in_bulk = []
        for cohort in cohorts:
            scores = signatures.activity(cohort.values, cohort.symbols, candidates, "bulk", n_jobs)
            self._in_bulk += signatures.compare("bulk", cohort.name, scores, cohort.labels)

    def fit(self, datasets: Sequence[LabelledData]) -> Linear:
        kept, tables = self._calibrate(datasets)
        check_both_classes(
            [data.labels for data in kept],
            f"cells that pass the paper's filters ({MIN_GENES} to {MAX_GENES:,} genes a cell)",
        )
        tables["differential"] = _differential_genes(kept, self._n_jobs)
        tables["genes"] = genes = _union(tables["differential"])
        if self._gene_group:
            genes = genes[genes.group == self._gene_group]
            if genes.empty:
                raise InputError(
                    f"No gene is {self._gene_group}; a common one is differential in two or more cancer "
                    "types. Leave gene_group out, or add data sets."
                )
        matrix, labels = training_rows(kept, genes.gene.tolist(), logged=False, n_jobs=self._n_jobs)
        weights, intercept = _regress(matrix, labels)
        if self._n_top_genes and self._n_top_genes < len(genes):
            top = np.sort(np.argsort(-np.abs(weights), kind="stable")[: self._n_top_genes])
            genes = genes.iloc[top]
            weights, intercept = _regress(matrix[:, top], labels)
        importance = genes[["gene", "group"]].assign(importance=np.abs(weights), weight=weights)
        tables["importance"] = importance.sort_values("importance", ascending=False, kind="stable")
        arrays = {"genes": genes.gene.to_numpy(str), "weights": weights, "intercept": intercept}
        return Linear(
            with_tables(ModelFile(Linear.kind, arrays, {"name": "trained scmalignantfinder"}), tables)
        )

    def _calibrate(
        self, datasets: Sequence[LabelledData]
    ) -> tuple[list[LabelledData], dict[str, pd.DataFrame]]:
        comparisons = [
            row
            for data, scores in zip(datasets, self._activity, strict=True)
            for row in signatures.compare("cells", data.name, scores, data.labels)
        ]
        chosen, tests = signatures.choose(comparisons + self._in_bulk)
        if (chosen.direction == "none").all():
            warnings.warn(
                "No signature moves consistently in these data, so the labels were not calibrated. "
                "See model.tables['signatures'].",
                OncoverseWarning,
                stacklevel=4,
            )
        kept, dropped = [], []
        for data, scores, quality in zip(datasets, self._activity, self._quality, strict=True):
            unsupported = signatures.lacks_support(scores, data.labels, chosen)
            reasons = np.where(quality > 0, quality, unsupported * (len(REASONS) - 1))
            out = (reasons > 0) & (data.labels != UNLABELLED)
            kept.append(data.without(out))
            about = {"cell": data.cell_names[out], "reason": np.array(REASONS)[reasons[out]]}
            dropped.append(pd.DataFrame({"dataset": data.name} | about))
        return kept, {"signatures": chosen, "signature_tests": tests, "dropped": pd.concat(dropped)}


def _quality_reasons(expression: Expression, n_jobs: int | None) -> NDArray[np.int64]:
    """Give each cell's place in `REASONS`."""
    is_mitochondrial = mitochondrial_genes(expression)

    def judge(block: Block) -> NDArray[np.int64]:
        n_genes = np.diff(block.indptr)
        stored = np.flatnonzero(is_mitochondrial[block.indices])
        rows = np.searchsorted(block.indptr, stored, side="right") - 1
        share = np.bincount(rows, block.data[stored], block.n_rows)
        return np.select([n_genes < MIN_GENES, n_genes > MAX_GENES, share > MAX_MITOCHONDRIAL], [1, 2, 3])

    return np.concatenate([reasons for _, reasons in expression.map_blocks(judge, total=1, n_jobs=n_jobs)])


def _differential_genes(datasets: Sequence[LabelledData], n_jobs: int | None) -> pd.DataFrame:
    """Seurat 4's FindAllMarkers in each data set. It tests from both sides, so `pct.1` is either share."""
    found = []
    for data in filter(lambda data: data.has_both(MIN_GROUP_CELLS), datasets):
        test = wilcoxon_genes(data.expression, data.labels, tie_correct=True, continuity=True, n_jobs=n_jobs)
        table = pd.DataFrame(
            {
                "dataset": data.name,
                "cancer_type": data.cancer_type,
                "gene": data.expression.genes.symbols(),
                "log2_fold_change": test.seurat_log2_fold_change[1],
                "pvalue": test.pvalue[1],
                "malignant_share": test.share[1],
                "normal_share": test.other_share[1],
            }
        )
        passes = (table.log2_fold_change.abs() >= MIN_LOG2_FOLD_CHANGE) & (table.pvalue < MAX_PVALUE)
        found.append(table[passes & (test.share.max(axis=0).round(3) >= MIN_SHARE) & table.gene.notna()])
    if not found:
        raise InputError(
            f"No data set has {MIN_GROUP_CELLS} malignant and {MIN_GROUP_CELLS} normal cells to compare. "
            "Genes are tested within each data set: concatenate a study's tumour and normal cells into one."
        )
    if not sum(map(len, found)):
        raise InputError(
            "No gene differs between the malignant and the normal cells. Check the labels, and that "
            "var_names are gene symbols or Ensembl ids."
        )
    return pd.concat(found)


def _union(differential: pd.DataFrame) -> pd.DataFrame:
    """A gene is common if it moves the same way in two or more cancer types."""
    genes = np.unique(differential.gene.to_numpy(str))
    is_up = differential.log2_fold_change > 0
    n_up, n_down = (
        differential[rows].groupby("gene").cancer_type.nunique().reindex(genes, fill_value=0).to_numpy()
        for rows in (is_up, ~is_up)
    )
    return pd.DataFrame(
        {
            "gene": genes,
            "group": np.where(np.maximum(n_up, n_down) >= 2, "common", "unique"),
            "direction": np.select([n_down == 0, n_up == 0], ["up", "down"], "mixed"),
            "n_types_up": n_up,
            "n_types_down": n_down,
        }
    )


def _regress(matrix: Any, labels: NDArray[np.int8]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        # The published model also stops at the default of 100 iterations.
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = LogisticRegression().fit(matrix.astype(np.float64), labels)
    return fitted.coef_[0], fitted.intercept_
