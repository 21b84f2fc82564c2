"""How often tl.expression_association's tests reject when mutations have no effect, and their power.

Mutated donors are drawn at random, among real tumours (TCGA: 20 of each of ten cancers) and simulated ones.
"""

from collections.abc import Callable

import anndata
import numpy as np
import pandas as pd
from report import check_targets, print_table, studies

from oncoverse.bmr._association.models import Donors, obstacles, quasi_poisson, rank_pvalues

N_DONORS, N_NULLS, N_PLANTED = 200, 1_000, 200
random = np.random.default_rng(0)


def sources() -> dict[str, tuple[Callable[[], np.ndarray], np.ndarray]]:
    """For each kind of expression, a way to draw one gene's, and the donors' tissues."""
    tcga = anndata.read_h5ad(studies.DATA / "malignant/bulk/tcga_pairs_10types.h5ad")
    tcga = tcga[tcga.obs["malignant"]]
    levels = 2 ** tcga.X.toarray().astype(float).T
    one = np.zeros(N_DONORS, dtype=int)
    return {
        "TCGA": (lambda: random.choice(levels), pd.factorize(tcga.obs["cancer_type"])[0]),
        "log-normal, SD 1.5": (lambda: random.lognormal(0, 1.5, N_DONORS), one),
        "80% zeros": (lambda: random.lognormal(0, 1, N_DONORS) * (random.random(N_DONORS) < 0.2), one),
    }


def pvalues(draw: Callable[[], np.ndarray], tissue: np.ndarray, n_mutated: int, fold: float) -> np.ndarray:
    n_tests = N_NULLS if fold == 1 else N_PLANTED
    drawn = [(random.permutation(N_DONORS) < n_mutated, draw()) for _ in range(n_tests)]
    is_mutated, levels = map(np.array, zip(*drawn, strict=True))
    donors = Donors.of(levels * fold**is_mutated, is_mutated, np.zeros(N_DONORS), tissue)
    donors = donors.take(obstacles(donors, 3) == "")
    return np.array([rank_pvalues(donors), quasi_poisson(donors).pvalue])


rows = []
for name, (draw, tissue) in sources().items():
    for n_mutated in (3, 10):
        nulls, planted = (pvalues(draw, tissue, n_mutated, fold) for fold in (1, 3))
        for method, null, power in zip(("rank", "quasi_poisson"), nulls, planted, strict=True):
            shares = [np.mean(null < level) for level in (0.05, 0.01, 0.001)]
            rows.append((name, n_mutated, method, *shares, np.mean(power < 0.05)))
columns = ["expression", "mutated", "method", "p < 0.05", "p < 0.01", "p < 0.001", "power, 3-fold"]
table = pd.DataFrame(rows, columns=columns)
print_table(table, digits=4)
worst = table[table["method"] == "rank"].max(numeric_only=True)
check_targets(
    [
        ("rank test, most nulls with p < 0.05", worst["p < 0.05"], "<", 0.065),
        ("rank test, most nulls with p < 0.001", worst["p < 0.001"], "<", 0.004),
    ]
)
