"""Whether labels prefer tissues: the ratio of observed to expected cells, and a test across patients."""

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.counts import ratio

N_DRAWS = 9999
_VALUES_AT_ONCE = 1 << 18


def expected_counts(counts: NDArray[np.integer]) -> NDArray[np.float64]:
    """What the chi-square test of independence expects."""
    return ratio(np.outer(counts.sum(axis=1), counts.sum(axis=0)), counts.sum())


def compare_tissues(
    counts: NDArray[np.integer],
    patients: NDArray[np.integer],
    tissues: NDArray[np.integer],
    n_tissues: int,
    rng: np.random.Generator,
) -> dict[str, NDArray]:
    """Test each label's share in each tissue against the other tissues. Results are of labels by tissues.

    `counts` has a row for each tissue of each patient, and a column a label. Patients with several tissues
    are compared with themselves, and the others with each other, by permuting the tissues.

    Permuting takes rows to be alike, but a small sample is noisier than a large one, and usually lacks a rare
    label. So the p-value is the larger of that from permuting and that of a z-test that knows the sizes.
    """
    from scipy.special import ndtr

    strata: NDArray[np.integer]
    strata = np.unique(np.where(np.bincount(patients)[patients] > 1, patients, -1), return_inverse=True)[1]
    by_stratum = np.argsort(strata, kind="stable")
    counts, patients, tissues, strata = (array[by_stratum] for array in (counts, patients, tissues, strata))
    starts, sizes = np.flatnonzero(np.diff(strata, prepend=-1)), counts.sum(axis=1, keepdims=True)

    def stratum_sums(values: NDArray) -> NDArray:
        return np.add.reduceat(values, starts)[strata]

    def centred(values: NDArray) -> NDArray:
        return values - stratum_sums(values) / np.bincount(strata)[strata, None]

    # With these weights, the statistic is the slope of a share on a tissue, with a level for each stratum.
    weights, shares = centred(np.eye(n_tissues)[tissues]), counts / sizes
    observed, spread = shares.T @ weights, np.sum(weights**2, axis=0)

    n_as_far, bound = np.ones(observed.shape), np.abs(observed) - 1e-12  # The order seen is a draw too.
    step = max(_VALUES_AT_ONCE // (n_tissues * max(counts.shape)), 1)
    for start in range(0, N_DRAWS, step):
        orders = np.argsort(strata + rng.random((min(step, N_DRAWS - start), len(strata))), axis=1)
        drawn = (weights.T[:, orders].reshape(-1, len(strata)) @ shares).reshape(n_tissues, len(orders), -1)
        n_as_far += (np.abs(drawn) >= bound.T[:, None]).sum(axis=1).T

    # A share varies with the cells drawn, and between patients by what is left once that is taken away.
    pooled = stratum_sums(counts) / stratum_sums(sizes)
    of_cells = pooled * (1 - pooled) / sizes
    squares = np.sum(centred(shares) ** 2, axis=0)[:, None] - ratio(observed**2, spread)
    of_patients = ratio(squares, len(strata) - len(starts) - 1) - of_cells.mean(axis=0)[:, None]
    error = np.sqrt(of_cells.T @ weights**2 + np.fmax(of_patients, 0) * spread)
    pvalue = np.fmax(n_as_far / (N_DRAWS + 1), 2 * ndtr(-ratio(np.abs(observed), error)))
    n_patients = [len(np.unique(patients[weight != 0])) for weight in weights.T]
    return {
        "difference": ratio(observed, spread),
        "pvalue": np.where(spread > 0, pvalue, np.nan),
        "n_patients": np.broadcast_to(n_patients, observed.shape),
    }
