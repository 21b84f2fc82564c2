"""Row-wise loops of the linear and tree models."""

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.compute import kernel

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Indices = NDArray[np.int32]
Offsets = NDArray[np.int64]
Nodes = NDArray[np.uint32]


@kernel
def keep_columns(
    data: Floats,
    indices: Indices,
    indptr: Offsets,
    is_kept: NDArray[np.uint8],
    column_of: Indices,
    total: float,
) -> None:
    """Scale each row to sum to `total`, then keep the entries that have a column, in place."""
    places = np.empty(len(is_kept) + 1, dtype=np.uint32)
    start, filled = 0, np.uint64(0)  # Unsigned positions spare numba the check for negative indices.
    for row in range(len(indptr) - 1):
        values, at = data[start : indptr[row + 1]], indices[start : indptr[row + 1]]
        summed, n_kept = 0.0, np.uint64(0)
        for k in range(len(values)):
            summed += values[k]
        # Writing always and advancing sometimes avoids a branch that cannot be predicted.
        for k in range(len(values)):
            places[n_kept] = k
            n_kept += np.uint64(is_kept[np.uint32(at[k])])
        factor = np.float32(total / summed)
        for k in range(n_kept):
            data[filled], indices[filled] = values[places[k]] * factor, column_of[np.uint32(at[places[k]])]
            filled += np.uint64(1)
        start, indptr[row + 1] = indptr[row + 1], filled


@kernel
def multiply_rows(data: Floats, indices: Indices, indptr: Offsets, weights: Doubles, out: Doubles) -> None:
    for row in range(len(indptr) - 1):
        product = 0.0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            product += data[k] * weights[np.uint32(indices[k])]
        out[row] = product


@kernel
def find_leaves(
    features: Floats,
    roots: Nodes,
    depth: int,
    children: Nodes,
    feature: Nodes,
    threshold: Floats,
    missing_goes_right: NDArray[np.bool_],
    leaves: Nodes,
) -> None:
    """Walk each row down every tree. The trees step together, so that no step waits on the one before."""
    for row in range(len(features)):
        values, nodes = features[row], leaves[row]
        for tree in range(len(roots)):
            nodes[tree] = roots[tree]
        for _ in range(depth):
            for tree in range(len(nodes)):
                node = nodes[tree]
                value = values[feature[node]]
                right = (value >= threshold[node]) | ((value != value) & missing_goes_right[node])
                nodes[tree] = children[node, np.uint32(right)]


@kernel
def spread_rows(data: Floats, indices: Indices, indptr: Offsets, out: Floats) -> None:
    """Write the entries of sparse rows into dense rows."""
    for row in range(len(indptr) - 1):
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            out[row, np.uint32(indices[k])] = data[k]


@kernel
def restore_counts(
    data: Floats, indptr: Offsets, wanted: NDArray[np.bool_], is_counts: NDArray[np.bool_]
) -> None:
    """Undo the normalising of each `wanted` row whose values are whole multiples of its smallest."""
    for row in range(len(indptr) - 1):
        values = data[indptr[row] : indptr[row + 1]]
        smallest, fractions = np.float32(np.inf), 0
        for k in range(len(values)):
            smallest = min(smallest, values[k])
            fractions += values[k] != np.floor(values[k])
        is_counts[row] = fractions == 0
        if is_counts[row] or not wanted[row]:
            continue
        misfits = 0
        for k in range(len(values)):
            multiple = values[k] / smallest
            misfits += abs(multiple - np.rint(multiple)) > 0.01 + 1e-4 * multiple
        is_counts[row] = misfits == 0
        if is_counts[row]:
            for k in range(len(values)):
                values[k] = np.rint(values[k] / smallest)


@kernel
def add_count_moments(
    data: Floats,
    indices: Indices,
    indptr: Offsets,
    sample: Offsets,
    is_mitochondrial: NDArray[np.bool_],
    moments: Doubles,
    covariates: Doubles,
) -> None:
    """Sum counts and their squares by sample, and note each row's total and mitochondrial share."""
    for row in range(len(indptr) - 1):
        sums = moments[sample[row]]
        total = mitochondrial = 0.0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene, value = np.uint32(indices[k]), np.float64(data[k])
            sums[gene, 0] += value
            sums[gene, 1] += value * value
            total += value
            mitochondrial += value * is_mitochondrial[gene]
        covariates[row, 0] = total
        covariates[row, 1] = mitochondrial / total if total else 0.0


@kernel
def subtract_excess(
    data: Floats, indices: Indices, indptr: Offsets, sample: Offsets, spread: Doubles, ceilings: Doubles
) -> None:
    """Take from each gene's sum of squares, `spread[..., 1]`, what is lost by capping its counts."""
    for row in range(len(indptr) - 1):
        genes, ceiling = spread[sample[row]], ceilings[sample[row]]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = np.uint32(indices[k])
            if data[k] > ceiling[gene]:
                mean = genes[gene, 0]
                genes[gene, 1] -= (data[k] - mean) ** 2 - (ceiling[gene] - mean) ** 2


@kernel
def add_design_moments(
    data: Floats, indices: Indices, indptr: Offsets, sample: Offsets, design: Doubles, moments: Doubles
) -> None:
    """Sum, by sample and gene, each value times the three terms of the design, and times itself."""
    for row in range(len(indptr) - 1):
        sums = moments[sample[row]]
        a, b, c = design[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene, value = np.uint32(indices[k]), np.float64(data[k])
            sums[gene, 0] += value * a
            sums[gene, 1] += value * b
            sums[gene, 2] += value * c
            sums[gene, 3] += value * value


@kernel
def standardise_rows(
    values: Floats, sample: Offsets, design: Doubles, coefficients: Doubles, ceiling: float
) -> None:
    """Turn log expression into capped, scaled residuals, in place. The last coefficient is the scale."""
    for row in range(len(values)):
        fit, out = coefficients[sample[row]], values[row]
        a, b, c = design[row]
        for column in range(len(out)):
            fitted = a * fit[0, column] + b * fit[1, column] + c * fit[2, column]
            out[column] = min((out[column] - fitted) * fit[3, column], ceiling)
