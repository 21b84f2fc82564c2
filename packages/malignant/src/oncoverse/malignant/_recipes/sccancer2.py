"""The recipe of Chen et al. 2024: genes from bulk tumours and variable genes, then XGBoost."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.errors import CoverageError
from oncoverse.core.model_tables import with_tables
from oncoverse.core.modelfile import ModelFile
from oncoverse.core.statistics import wilcoxon

from .._models.trees import Trees
from .._models.xgboost_format import read_json
from .bulk import Cohort
from .datasets import LabelledData, training_rows

# The paper takes the top 5,000 of 31,531 genes in each of 14 cancer types, and keeps those found in 9.
N_TOP_BULK, OF_BULK_GENES = 5000, 31531
MIN_TYPES, OF_TYPES = 9, 14
N_VARIABLE = 2000
MIN_SHARED_GENES = 100
PARAMETERS = {
    **{"objective": "binary:logistic", "max_depth": 6, "eta": 0.3, "base_score": 0.5},  # As published.
    "max_bin": 32,  # Counts take few values, and the default of 256 is several times slower.
    "nthread": 1,  # The number of threads can change the last bits of XGBoost's sums.
}
N_TREES = 100
# XGBoost puts each split on a value that it saw, where rounding alone would decide a cell's side.
SLACK = 1e-5


class CancerRecipe:
    """Holds what needs no cell. `fit` does all the rest, so that validation can repeat it."""

    def __init__(
        self, datasets: Sequence[LabelledData], cohorts: Sequence[Cohort], n_jobs: int | None
    ) -> None:
        measured = [set(filter(None, data.expression.genes.symbols())) for data in datasets]
        shared = sorted(set.intersection(*measured))
        if len(shared) < MIN_SHARED_GENES:
            raise CoverageError(
                f"The data sets share {len(shared)} named genes, and the recipe needs {MIN_SHARED_GENES}. "
                f"Leave out those with few: they have {[len(genes) for genes in measured]}."
            )
        n_types = Counter(gene for cohort in cohorts for gene in _top_genes(cohort))
        self._genes = pd.DataFrame({"gene": shared, "n_bulk_types": [n_types[gene] for gene in shared]})
        self._min_types = max(-(-MIN_TYPES * len(cohorts) // OF_TYPES), 1)
        self._n_jobs = n_jobs

    def fit(self, datasets: Sequence[LabelledData]) -> Trees:
        import xgboost

        matrix, labels = training_rows(datasets, self._genes.gene.tolist(), logged=True, n_jobs=self._n_jobs)
        variance = _variances(matrix)
        is_variable = np.argsort(np.argsort(-variance, kind="stable")) < N_VARIABLE
        in_bulk = (self._genes.n_bulk_types >= self._min_types).to_numpy()
        group = np.select([in_bulk & is_variable, in_bulk], ["both", "bulk"], "variable")
        genes = self._genes.assign(variance=variance, group=group)[in_bulk | is_variable]
        matrix = matrix[:, np.flatnonzero(in_bulk | is_variable)]

        booster = xgboost.train(PARAMETERS, xgboost.DMatrix(matrix, labels, nthread=1), N_TREES)
        gains = booster.get_score(importance_type="total_gain")
        gain = np.array([gains.get(f"f{column}", 0.0) for column in range(len(genes))])
        importance = genes[["gene", "group"]].assign(importance=gain / (gain.sum() or 1))
        tables = {
            "genes": genes,
            "importance": importance.sort_values("importance", ascending=False, kind="stable"),
        }
        arrays = read_json(booster.save_raw("json")) | {
            "genes": genes.gene.to_numpy(str),
            "typical": _medians(matrix),
        }
        is_split = arrays["children"][:, 0] != arrays["children"][:, 1]
        arrays["threshold"][is_split] -= SLACK
        return Trees(with_tables(ModelFile(Trees.kind, arrays, {"name": "trained sccancer2"}), tables))


def _top_genes(cohort: Cohort) -> list[str | None]:
    """Rank genes by the Wilcoxon test, where the paper has edgeR, which takes raw counts alone."""
    with np.errstate(divide="ignore"):
        logs = np.log2(cohort.values)
    # The median of ratios, unlike the total, is not swayed by a few huge genes such as albumin.
    everywhere = logs[:, np.isfinite(logs).all(axis=0)]
    if everywhere.size:
        sizes = np.exp2(np.median(everywhere - everywhere.mean(axis=0), axis=1))
    else:
        sizes = np.maximum(cohort.values.mean(axis=1), 1e-9)
    values = cohort.values / sizes[:, None]
    z = wilcoxon(values, cohort.labels, tie_correct=True).z[1]
    tumour, normal = (values[cohort.labels == code].mean(axis=0) + 1e-9 for code in (1, 0))
    order = np.lexsort((-np.abs(np.log(tumour / normal)), -np.abs(z)))
    n_top = min(N_TOP_BULK, round(N_TOP_BULK * len(order) / OF_BULK_GENES))
    return [cohort.symbols[gene] for gene in order[:n_top]]


def _variances(matrix: sparse.csr_array) -> NDArray[np.float64]:
    from sklearn.utils.sparsefuncs import mean_variance_axis

    return mean_variance_axis(matrix, axis=0)[1].astype(np.float64)


def _medians(matrix: sparse.csr_array) -> NDArray[np.float32]:
    """Give each column's median, or NaN, the mark of an undetected gene, where that is zero."""
    columns, from_top = matrix.tocsc(), matrix.shape[0] // 2 + 1
    return np.array(
        [
            np.partition(values, -from_top)[-from_top] if len(values) >= from_top else np.nan
            for values in np.split(columns.data, columns.indptr[1:-1])
        ],
        dtype=np.float32,
    )
