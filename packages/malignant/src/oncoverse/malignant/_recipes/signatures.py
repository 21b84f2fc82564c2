"""scMalignantFinder's choice of cancer signatures, and its check of malignant labels against them."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse import core
from oncoverse.core.errors import CoverageError, OncoverseWarning
from oncoverse.core.statistics import wilcoxon

Level = Literal["cells", "bulk"]
MAX_PVALUE = {"cells": 1e-10, "bulk": 1e-5}
# Each rule: at least this many data sets for, and at most this many against, out of this many.
RULES = {"cells": [(4, 1, 5)], "bulk": [(12, 2, 16), (6, 1, 16)]}
_TEST_COLUMNS = ["level", "dataset", "signature", "difference", "pvalue", "vote"]


def activity(
    values: Any, symbols: Sequence[str | None], signatures: Any, level: Level, n_jobs: int | None
) -> pd.DataFrame:
    """Score linear values by AUCell or ssGSEA. A signature with too few measured genes has no column."""
    from anndata import AnnData

    var = pd.DataFrame(index=[symbol or f"unnamed {number}" for number, symbol in enumerate(symbols)])
    adata = AnnData(values, var=var)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* gene sets were not scored", OncoverseWarning)
        try:
            method: Any = "aucell" if level == "cells" else "ssgsea"
            core.tl.score_signatures(
                adata, signatures, method=method, scale="linear", key_added="a", n_jobs=n_jobs
            )
        except CoverageError:
            return pd.DataFrame(index=adata.obs_names)
    return adata.obsm["a"]


def compare(level: Level, name: str, scores: pd.DataFrame, labels: NDArray[np.int8]) -> list[tuple]:
    """Test each signature, malignant against normal. A data set too small to be significant has no say."""
    labels = np.where(scores.isna().all(axis=1), -1, labels)
    scores = scores[labels >= 0].dropna(axis=1)
    labels = labels[labels >= 0]
    if len(np.unique(labels)) < 2:
        return []
    perfect = np.argsort(np.argsort(labels, kind="stable"))
    values = np.column_stack([scores.to_numpy(), perfect])
    *pvalues, smallest = wilcoxon(values, labels, tie_correct=True, continuity=True).pvalue[1]
    if smallest > MAX_PVALUE[level]:
        return []
    differences = scores[labels == 1].mean() - scores[labels == 0].mean()
    return [
        (level, name, signature, difference, pvalue, int(np.sign(difference)) * (pvalue <= MAX_PVALUE[level]))
        for (signature, difference), pvalue in zip(differences.items(), pvalues, strict=True)
    ]


def choose(comparisons: list[tuple]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give a row a signature, with its `direction` (`up`, `down` or `none`), and the tests behind them.

    The paper's counts become shares of the data sets that could test a signature. The cells must show a
    direction; bulk, where it could test the signature, must show the same.
    """
    tests = pd.DataFrame(comparisons, columns=_TEST_COLUMNS)
    table = pd.DataFrame({"signature": tests.signature.unique()})
    up, down = np.ones((2, len(table)), dtype=bool)
    for level, rules in RULES.items():
        at_level = tests[tests.level == level]
        n, n_up, n_down = (
            rows.signature.value_counts().reindex(table.signature, fill_value=0).to_numpy(int)
            for rows in (at_level, at_level[at_level.vote > 0], at_level[at_level.vote < 0])
        )
        table[f"n_{level}_tested"], table[f"n_{level}_up"], table[f"n_{level}_down"] = n, n_up, n_down
        for holds, n_for, n_against in ((up, n_up, n_down), (down, n_down, n_up)):
            passes = [(n_for * of >= least * n) & (n_against * of <= most * n) for least, most, of in rules]
            holds &= np.where(n > 0, np.any(passes, axis=0), level == "bulk")
    table.insert(1, "direction", np.select([up, down], ["up", "down"], "none"))
    return table, tests


def lacks_support(scores: pd.DataFrame, labels: NDArray[np.int8], chosen: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark malignant cells that pass the mean of their data set's normal cells on no chosen signature."""
    signs = chosen.set_index("signature").direction.map({"up": 1, "down": -1}).astype(float)
    signed = (scores * signs.reindex(scores.columns)).dropna(axis=1, how="all")
    baseline = signed[labels == 0].mean()
    if baseline.isna().all():
        return np.zeros(len(labels), dtype=bool)
    return (labels == 1) & ~(signed > baseline).any(axis=1).to_numpy()
