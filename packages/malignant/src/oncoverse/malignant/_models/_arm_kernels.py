"""Row-wise loops of the copy-number evidence. `aneuploidy` has the formulas."""

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.compute import kernel

Floats = NDArray[np.float32]
# How far a fold change is bent from linear towards its log, for a gene with many molecules.
MOST_BEND = 0.4
MIN_NOISE = 0.2  # Of the variance that the weights assume.


@kernel
def weigh_departures(
    data: Floats,
    indices: NDArray[np.int32],
    indptr: NDArray[np.int64],
    gene_of_column: NDArray[np.int32],
    table: Floats,
    depths: Floats,
    level_of_count: NDArray[np.int32],
    out_data: Floats,
    out_indices: NDArray[np.int32],
    out_indptr: NDArray[np.int64],
    out_level: NDArray[np.int32],
) -> None:
    """Write what each detected gene adds to a cell's weighted departure, beyond what a zero would.

    A row of `table` is a gene's share and variance; a row of `depths` is a level's depth and summed weight.
    """
    longest = 1
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row] + 1)
    expected, weight = np.empty(longest, np.float32), np.empty(longest, np.float32)
    one = np.float32(1)
    filled = np.uint64(0)
    for row in range(len(indptr) - 1):
        start = filled
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = gene_of_column[np.uint32(indices[k])]
            out_data[filled], out_indices[filled] = data[k], gene
            filled += np.uint64(gene >= 0)
        out_indptr[row + 1] = filled
        ratio, genes = out_data[start:filled], out_indices[start:filled]
        out_level[row] = level = level_of_count[len(genes)]
        depth, total_weight = depths[level, 0], depths[level, 1]
        for k in range(len(genes)):
            expected[k], weight[k] = table[np.uint32(genes[k]), 0], table[np.uint32(genes[k]), 1]
        size = np.float32(0)
        for k in range(len(genes)):
            ratio[k] /= expected[k]
            expected[k] *= depth
            weight[k] = expected[k] / (one + expected[k] * weight[k])
            size += weight[k] * ratio[k]
        size /= total_weight
        capped = np.float32(0)
        for k in range(len(genes)):
            capped += weight[k] * min(ratio[k], size * (np.float32(4) + np.float32(3) / expected[k]))
        scale = total_weight / capped
        for k in range(len(genes)):
            fold, bend = ratio[k] * scale, np.float32(MOST_BEND) * expected[k] / (expected[k] + one)
            ratio[k] = weight[k] * fold / ((one + bend * (fold - one)) * (one - bend))


@kernel
def average_arms(
    by_factor: Floats,
    by_bucket: Floats,
    levels: NDArray[np.int32],
    regressions: Floats,
    departure: Floats,
    variance: Floats,
) -> None:
    """Regress the factors out of each cell's buckets, in place, and give each arm's mean and its variance.

    A level of `regressions` has a column a bucket, and buckets come in runs of one for each arm. Its rows are
    what each factor explains, an empty cell's residual, the bucket's weight, and the weight of its arm.
    """
    n_factors, n_arms = by_factor.shape[1], departure.shape[1]
    for row in range(len(levels)):
        table, residuals = regressions[levels[row]], by_bucket[row]
        for factor in range(n_factors + 1):
            amount, loadings = -by_factor[row, factor] if factor < n_factors else np.float32(1), table[factor]
            for bucket in range(len(residuals)):
                residuals[bucket] += amount * loadings[bucket]
        weights, arm_weights = table[n_factors + 1], table[n_factors + 2]
        scatter, freedom = np.float32(0), 0
        for arm in range(n_arms):
            total = total_weight = np.float32(0)
            for bucket in range(arm, len(residuals), n_arms):
                if weights[bucket] > 0:
                    total += residuals[bucket]
                    total_weight += weights[bucket]
                    scatter += residuals[bucket] * residuals[bucket] / weights[bucket]
                    freedom += 1
            departure[row, arm] = 0
            if total_weight > 0:
                departure[row, arm] = total / arm_weights[arm]
                scatter -= total * total / total_weight
                freedom -= 1
        noise = max(scatter / freedom, MIN_NOISE)
        for arm in range(n_arms):
            variance[row, arm] = noise / arm_weights[arm]
