"""Summarise how cells vary, and from that alone derive the model for data that lack some of the genes.

Dropping the weights of missing genes would not do: those that are left were fitted to balance them. And users
share references, so no cell is kept to fit again. Each label is taken for a Gaussian, whose marginal on the
measured genes gives the discriminants, and whose draws stand in for held-out cells.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import softmax
from .._references.linear import TINY, Floats, LinearReference
from .calibration import calibrate, label_shares, least_likeness

SHRINKAGE = 0.2  # As in training, but more, for the directions that the factors miss.
MAX_FACTORS, CELLS_PER_FACTOR, MAX_FACTOR_CELLS = 30, 20, 2000
MAX_LEVERAGE = 1 / 3  # The most that one cell may weigh in any mix of factors, as in the mean of three.
N_DRAWS, LEAST_DRAWS = 3000, 30
# Real cells differ in depth, and so in how clearly they show their label. And genes were chosen for their
# contrast, so centroids flatter their own cells by more than sampling alone explains.
CLARITY_SD, FLATTERY = 0.2, 1.25


def summarise_spread(residuals: Floats) -> tuple[Floats, Floats]:
    """Give factors by genes, and variances: the covariance is `factors.T @ factors + diag(variances)`."""
    rows = np.ascontiguousarray(residuals[:: -(-len(residuals) // MAX_FACTOR_CELLS)])
    rank = min(MAX_FACTORS, len(rows) // CELLS_PER_FACTOR, rows.shape[1])
    basis = np.random.default_rng(0).standard_normal((len(rows), rank), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(rows @ (rows.T @ basis))[0]
    factors = basis.T @ rows / np.float32(np.sqrt(len(rows)))
    rotation = np.linalg.eigh(factors @ factors.T)[1][:, ::-1]
    # An outlying cell would get a factor to itself, which would give it away.
    kept: list[int] = []
    leverage = np.zeros(len(rows))
    for factor, weights in enumerate(np.square(basis @ rotation).T):
        if (leverage + weights).max() <= MAX_LEVERAGE:
            kept.append(factor)
            leverage += weights
    factors = rotation.T[kept] @ factors
    variances = np.einsum("cg,cg->g", residuals, residuals) / len(residuals) - np.square(factors).sum(axis=0)
    return factors, np.maximum(variances, 0)


def low_rank_inverse(factors: NDArray, diagonal: NDArray) -> tuple[NDArray, NDArray]:
    """Woodbury: the inverse of `factors.T @ factors + diag(diagonal)` is `diag(1 / diagonal) - a.T @ b`."""
    scaled = factors / diagonal
    return scaled, np.linalg.solve(np.eye(len(factors)) + scaled @ factors.T, scaled)


class _Marginal(NamedTuple):
    """A model on some genes, and draws of new cells: their scores, then their products with the centroids."""

    centre: NDArray
    centroids: NDArray
    discriminants: NDArray
    separation: float  # The usual squared score of a label's centroid.
    codes: NDArray[np.intp]
    signal: NDArray
    noise: NDArray


def _marginal(reference: LinearReference, genes: NDArray[np.intp]) -> _Marginal:
    sizes, shares = reference.n_used, label_shares(reference.n_used)
    centroids, factors, variances = (
        part[..., genes].astype(np.float64)
        for part in (reference.centroids, reference.factors, reference.variances)
    )
    # Cells have length 1, so what a centroid lacks of that is its label's variance.
    spread = np.maximum(1 - np.square(reference.centroids).sum(axis=1), 0)
    spread /= reference.variances.sum() + np.square(reference.factors).sum() + TINY
    variance = variances.sum() + np.square(factors).sum()
    # They get length 1 again on the measured genes.
    squared_lengths = np.square(centroids).sum(axis=1) + spread * variance + TINY
    centroids /= np.sqrt(squared_lengths)[:, None]
    spread = spread / squared_lengths * sizes / (sizes - 1)
    pooled = sizes @ spread / sizes.sum()

    diagonal = pooled * variances + SHRINKAGE * max(pooled * variance, 0.01) / np.sqrt(sizes.sum())
    left, right = low_rank_inverse(np.sqrt(pooled) * factors, diagonal)
    centre = shares @ centroids
    contrasts = centroids - centre
    discriminants = contrasts / diagonal - contrasts @ left.T @ right
    own_scores = np.sqrt(np.maximum(np.sum(discriminants * contrasts, axis=1), TINY))
    discriminants /= own_scores[:, None]

    # A centroid holds the noise of its own cells, which new cells do not share.
    trace = variances @ (1 / diagonal - np.sum(left * right, axis=0))
    trace += np.sum(factors**2 / diagonal) - np.sum(factors @ left.T * (factors @ right.T))
    errors = spread / sizes
    scores = contrasts @ discriminants.T - np.diag(FLATTERY * errors * trace * (1 - shares) / own_scores)
    means = np.hstack([scores, centroids @ centroids.T - np.diag(errors * variance)])
    directions = np.vstack([discriminants, centroids])
    loadings = directions @ factors.T
    values, vectors = np.linalg.eigh(directions * variances @ directions.T + loadings @ loadings.T)
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T

    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(len(sizes)), np.maximum(shares * N_DRAWS, LEAST_DRAWS).astype(int))
    signal = means[codes] * rng.lognormal(-(CLARITY_SD**2) / 2, CLARITY_SD, (len(codes), 1))
    noise = rng.standard_normal(signal.shape) @ root * np.sqrt(spread)[codes, None]
    signal, noise = (np.stack(np.hsplit(part, 2)) for part in (signal, noise))
    return _Marginal(centre, centroids, discriminants, shares @ own_scores**2, codes, signal, noise)


def _excess_variance(reference: LinearReference, whole: _Marginal) -> float:
    """Draws are easier than real cells. Find the noise to add before they are recalled no better."""
    recall = label_shares(reference.n_used) @ reference.recall
    signal, noise = whole.signal[0] @ reference.mixing + reference.offsets, whole.noise[0] @ reference.mixing
    for factor in np.linspace(1, 3, 41):
        if np.mean((signal + factor * noise).argmax(axis=1) == whole.codes) <= recall:
            break
    return float(factor**2 - 1)


def _temperature(logits: NDArray, codes: NDArray[np.intp], sizes: NDArray) -> float:
    """Find the factor of the log odds at which mean confidence equals accuracy."""
    cells, best, weights = np.arange(len(codes)), logits.argmax(axis=1), (sizes / np.bincount(codes))[codes]
    factors = np.linspace(0.1, 1, 19)
    gaps = [softmax(factor * logits + np.log(sizes) / 2)[cells, best] - (best == codes) for factor in factors]
    return float(factors[np.abs(gaps @ weights).argmin()])


def for_genes(reference: LinearReference, genes: NDArray[np.intp]) -> LinearReference:
    """Give the reference for some of its genes. It serves to label cells, not to be cut again."""
    whole, part = _marginal(reference, np.arange(len(reference.genes))), _marginal(reference, genes)
    codes, likeness = part.codes, part.signal + part.noise
    weights = (np.sqrt(reference.sizes) / np.bincount(codes))[codes]
    mixing, offsets = calibrate(likeness[0], codes, weights, reference.n_used)
    called = (likeness[0] @ mixing + offsets).argmax(axis=1)
    # The excess, of doublets and doubtful labels, does not average out over genes: it grows with the signal.
    excess = _excess_variance(reference, whole) * min(part.separation / whole.separation, 1)
    harder = part.signal[0] + np.sqrt(1 + excess) * part.noise[0]
    factor = _temperature(harder @ mixing + offsets, codes, reference.sizes)
    return replace(
        reference,
        genes=[reference.genes[gene] for gene in genes],
        gene_means=reference.gene_means[genes],
        gene_weights=reference.gene_weights[genes],
        centre=part.centre.astype(np.float32),
        centroids=part.centroids.astype(np.float32),
        discriminants=part.discriminants.astype(np.float32),
        mixing=mixing * factor,
        offsets=offsets * factor,
        least=np.array(
            [least_likeness(values, codes, called, reference.n_used) for values in likeness], np.float32
        ),
    )
