"""A test of every gene as a long table."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..expression import Expression
from ._gene_test import GeneTest
from ._wilcoxon import benjamini_hochberg


def gene_names(expression: Expression) -> pd.Index:
    """Name each gene as the user does: by the first of its columns."""
    genes, first = np.unique(expression.genes.gene_of_column, return_index=True)
    return expression.var_names[first[genes >= 0]]


def gene_table(
    test: GeneTest, groups: Mapping[int, str], genes: pd.Index, kept: NDArray[np.bool_] | None = None
) -> pd.DataFrame:
    """A row for each of `groups`, which names codes, and each gene. Within a group, scores descend.

    `kept`, of groups by genes, selects rows; q-values still count every gene.
    """
    codes = np.array(list(groups))
    order = np.argsort(-test.z[codes], axis=1, kind="stable")
    rows = codes[:, None], order
    pvalues = test.pvalue[rows]
    gene_codes, names = pd.factorize(genes)
    columns = {
        "group": pd.Categorical.from_codes(
            np.repeat(np.arange(len(codes)), len(genes)), pd.Index(list(groups.values()), dtype=object)
        ),
        "gene": pd.Categorical.from_codes(gene_codes[order.ravel()], names.astype(object)),
        "score": test.z[rows].ravel(),
        "log2_fold_change": test.scanpy_log2_fold_change[rows].ravel(),
        "pvalue": pvalues.ravel(),
        "qvalue": benjamini_hochberg(pvalues).ravel(),
    }
    columns |= {name: getattr(test, name)[rows].ravel() for name in ("auc", "share", "other_share")}
    table = pd.DataFrame(columns, copy=False)
    if kept is None:
        return table
    table = table[kept[rows].ravel()].reset_index(drop=True)
    return table.assign(gene=table.gene.cat.remove_unused_categories())
