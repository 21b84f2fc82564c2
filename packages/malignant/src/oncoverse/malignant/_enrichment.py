"""Over-representation of gene sets in a list of genes, by Fisher's one-sided test."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.statistics import benjamini_hochberg

MIN_PATHWAY_GENES = 5
DIRECTIONS = {"up": 1, "down": -1}
COLUMNS: dict[str, Any] = (
    {"pathway": "category"}
    | dict.fromkeys(("n_overlap", "n_pathway", "n_listed", "n_background"), int)
    | dict.fromkeys(("log_odds_ratio", "pvalue", "qvalue"), float)
)


def _upper_tail(n_overlap: int, n_pathway: int, n_listed: int, n_background: int) -> float:
    """The hypergeometric chance of this overlap or more, without the slow import of scipy.stats."""
    from scipy.special import betaln

    def log_choose(n: int, k: Any) -> Any:
        return -np.log1p(n) - betaln(n - k + 1, k + 1)

    overlaps = np.arange(n_overlap, min(n_pathway, n_listed) + 1)
    ways = log_choose(n_pathway, overlaps) + log_choose(n_background - n_pathway, n_listed - overlaps)
    return min(float(np.exp(ways - log_choose(n_background, n_listed)).sum()), 1.0)


def over_representation(
    listed: NDArray[np.bool_], background: NDArray[np.bool_], members: Mapping[str, NDArray[np.integer]]
) -> pd.DataFrame:
    """Test each pathway, whose `members` are positions among the genes. The smallest p-value comes first.

    `background` marks the genes that could have been `listed`; only they count as a pathway's members.
    """
    n_listed, n_background, rows = int(listed.sum()), int(background.sum()), []
    for name, genes in members.items():
        own = np.unique(genes[background[genes]])
        if len(own) >= MIN_PATHWAY_GENES and n_listed:
            n_overlap = int(listed[own].sum())
            counts = (n_overlap, len(own), n_listed, n_background)
            # Haldane's half keeps the ratio finite.
            agree = (n_overlap + 0.5) * (n_background - len(own) - n_listed + n_overlap + 0.5)
            differ = (len(own) - n_overlap + 0.5) * (n_listed - n_overlap + 0.5)
            rows.append((name, *counts, np.log(agree / differ), _upper_tail(*counts)))
    table = pd.DataFrame(rows, columns=list(COLUMNS)[:-1])
    table["qvalue"] = benjamini_hochberg(table.pvalue)
    return table.astype(COLUMNS).sort_values("pvalue", kind="stable", ignore_index=True)
