"""The Wilcoxon rank-sum test by its normal approximation, as scanpy computes it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class RankTest:
    """Arrays of groups by columns. NaN for the reference, and where either side has no member.

    Attributes
    ----------
    z, pvalue
        `z` is positive where the group is higher; the p-value is two-sided.
    auc
        The chance that a member of the group is above one of the others, a tie counting half.
    """

    z: Floats
    pvalue: Floats
    auc: Floats


@dataclass(frozen=True)
class Design:
    """Who is compared with whom. `sizes` and `other_sizes` are columns, a row a group."""

    codes: NDArray[np.int64]
    reference: int | None
    sizes: Floats
    other_sizes: Floats

    @classmethod
    def from_codes(cls, groups: ArrayLike, n_rows: int, reference: int | None) -> Design:
        codes = np.asarray(groups)
        if codes.shape != (n_rows,) or codes.dtype.kind not in "biu" or codes.min(initial=0) < -1:
            raise InputError(f"codes must be {n_rows} whole numbers, one a row: its group from 0, or -1.")
        codes = codes.astype(np.int64)
        sizes = np.bincount(codes[codes >= 0]).astype(np.float64)[:, None]
        if np.count_nonzero(sizes) < 2:
            raise InputError("A test needs two groups, and the labels hold fewer. Check the labels.")
        if reference is not None and not (0 <= reference < len(sizes) and sizes[reference]):
            raise InputError(f"No row is in the reference group {reference}. Name one that has members.")
        others = sizes.sum() - sizes if reference is None else np.full_like(sizes, sizes[reference, 0])
        return cls(codes, reference, sizes, others)

    def test(self, excess: Floats, ties: Floats | float, continuity: bool) -> RankTest:
        """`excess` is the rank sum less its expectation; `ties` sums t³ - t over runs of t equal values."""
        from scipy.special import ndtr

        pairs, n = self.sizes * self.other_sizes, self.sizes + self.other_sizes
        pairs[pairs == 0] = np.nan
        if self.reference is not None:
            pairs[self.reference] = np.nan
        shift = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0) if continuity else excess
        with np.errstate(divide="ignore", invalid="ignore"):
            z = shift / np.sqrt(pairs / 12 * (n + 1 - ties / (n * (n - 1))))
        z[(shift == 0) & (pairs > 0)] = 0  # A constant column has no variance to divide by.
        return RankTest(z, 2 * ndtr(-np.abs(z)), 0.5 + excess / pairs)


def wilcoxon(
    values: ArrayLike,
    codes: ArrayLike,
    *,
    reference: int | None = None,
    tie_correct: bool = False,
    continuity: bool = False,
) -> RankTest:
    """Test each column of a dense matrix, for each group of its rows.

    Parameters
    ----------
    values
        Rows by columns, of any sign.
    codes
        Each row's group, from 0; -1 leaves the row out.
    reference
        The group that the others are compared with. By default each is compared with the rest.
    tie_correct, continuity
        Both are off in scanpy's test, and on in R's and Seurat's.
    """
    from scipy.stats import rankdata

    matrix = np.asarray(values, dtype=np.float64)
    if matrix.ndim != 2:
        raise InputError(f"values must be rows by columns; got the shape {matrix.shape}.")
    design = Design.from_codes(codes, len(matrix), reference)
    if np.isnan(matrix).any(axis=1)[design.codes >= 0].any():
        raise InputError("values holds NaN, which has no rank. Give those rows the code -1.")
    groups = np.arange(len(design.sizes))
    excess, ties = np.zeros((2, len(groups), matrix.shape[1]))
    for tested in [groups] if reference is None else groups[groups != reference, None]:
        rows = np.isin(design.codes, tested if reference is None else [*tested, reference])
        n = float(rows.sum())
        centred = rankdata(matrix[rows], axis=0) - (n + 1) / 2
        for group in tested:
            excess[group] = centred[design.codes[rows] == group].sum(axis=0)
        ties[tested] = n**3 - n - 12 * np.square(centred).sum(axis=0)
    return design.test(excess, ties if tie_correct else 0.0, continuity)


def benjamini_hochberg(pvalues: ArrayLike) -> Floats:
    """Adjust p-values along the last axis. NaN stays NaN and does not count as a test."""
    # SciPy's takes no NaN, and importing scipy.stats takes longer than most tools run.
    values = np.asarray(pvalues, dtype=np.float64)
    order = np.argsort(-values, axis=-1)  # NaN comes last.
    n_tests = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
    ranks = np.maximum(n_tests - np.arange(values.shape[-1]), 1)
    scaled = np.take_along_axis(values, order, axis=-1) * (n_tests / ranks)
    np.put_along_axis(adjusted := np.empty(values.shape), order, np.minimum.accumulate(scaled, axis=-1), -1)
    return adjusted
