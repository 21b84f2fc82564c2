"""Train the default reference: weighted genes, shrunken linear discriminants, then calibration.

Genes and discriminants flatter the cells that chose them, most of all those of rare labels. So all is fitted
again without each third of the cells, and the calibration sees only the scores of held-out cells.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Block, Expression
from oncoverse.core.rowwise import add_by_group
from oncoverse.core.slots import members

from .._references.linear import (
    TINY,
    Floats,
    LinearReference,
    centre_of,
    label_shares,
    likeness_weights,
    unit_cells,
)
from .calibration import calibrate
from .folds import stratified_folds
from .gene_selection import top

N_FOLDS = 3
MAX_CELLS = 20_000
ENOUGH_HELD_OUT = 200  # Cells of every label, after which the other folds are not needed.
TOTAL = 1e4
VARIANCE_FLOOR = 0.3  # Of log1p values. It keeps a gene seen in two or three cells from looking perfect.
PAIR_POWER, WEIGHT_POWER = 1.5, 1 / 3
SHRINKAGE = 0.13  # The ridge, over the variance of all genes together, times the root of the number of cells.
REJECTED, MARGIN, MAX_LEAST_LIKENESS = 0.005, 0.85, 0.5


class _Model(NamedTuple):
    genes: NDArray[np.int32]
    gene_weights: Floats
    centroids: Floats
    mean_squares: Floats
    discriminants: Floats


def _capped(codes: NDArray[np.integer], n_labels: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Level the largest labels until `MAX_CELLS` are left, giving the other cells the code -1."""
    groups, codes = members(codes, n_labels), codes.astype(np.intp)
    sizes = np.sort([len(cells) for cells in groups])
    most = np.max((MAX_CELLS - np.cumsum(sizes) + sizes) // np.arange(n_labels, 0, -1))
    for cells in groups:
        codes[rng.permutation(cells)[most:]] = -1
    return codes


def _moments(expression: Expression, group: NDArray[np.intp], n_groups: int) -> tuple[Floats, Floats, Floats]:
    """Give each gene's mean, and by group the sums of its log1p and their squares. Group -1 is left out."""
    logs, squares = np.zeros((2, n_groups + 1, expression.genes.n_genes), np.float32)
    linear = np.zeros((2, expression.genes.n_genes), np.float32)

    def add(block: Block) -> None:
        own = group[block.rows]
        add_by_group(*block.arrays, np.minimum(own, 0), linear)
        add_by_group(*block.log1p().arrays, own, logs)
        np.square(block.data, out=block.data)
        add_by_group(*block.arrays, own, squares)

    for _ in expression.map_blocks(add, total=TOTAL, n_jobs=1):  # One thread, as all add to the same sums.
        pass
    return linear[0] / np.float32(np.sum(group >= 0)), logs[:-1], squares[:-1]


def gene_scores(sums: Floats, squares: Floats, sizes: NDArray) -> tuple[Floats, Floats]:
    """Give each gene's squared contrast between labels, less what chance gives, and its variance in them.

    Pairs of labels that are close count most, or the genes of lineages would crowd out those of subtypes.
    """
    shares, inverse = label_shares(sizes), (1 / sizes).astype(np.float32)
    means = sums * inverse[:, None]
    variance = np.maximum((shares * inverse) @ squares - shares @ np.square(means), 0)
    means -= shares @ means
    means /= np.sqrt(variance + np.float32(VARIANCE_FLOOR))
    products = (means @ means.T).astype(np.float64)
    distances = np.maximum(np.add.outer(np.diag(products), np.diag(products)) - 2 * products, 0)
    pairs = np.outer(shares, shares) / (distances + 0.01 * distances.mean() + TINY) ** PAIR_POWER
    np.fill_diagonal(pairs, 0)
    pairs = (pairs / pairs.sum()).astype(np.float32)
    contrast = np.einsum("kg,kg->g", means, (np.diag(pairs.sum(axis=1)) - pairs) @ means)
    chance = pairs.sum(axis=1) @ inverse * variance / (variance + VARIANCE_FLOOR)
    return contrast - chance, variance


def ridge_solve(residuals: Floats, targets: Floats) -> Floats:
    """Multiply each row of `targets` by the inverse of the shrunken scatter, solving the smaller system."""
    is_wide = len(residuals) < residuals.shape[1]
    scatter = residuals @ residuals.T if is_wide else residuals.T @ residuals
    # Cells have length 1, so the floor only matters if those of each label are all the same.
    ridge = np.float32(SHRINKAGE * max(np.trace(scatter) / len(residuals), 0.01) * np.sqrt(len(residuals)))
    scatter[np.diag_indices_from(scatter)] += ridge
    factor = linalg.cho_factor(scatter.T, lower=True, overwrite_a=True, check_finite=False)
    if not is_wide:
        return linalg.cho_solve(factor, targets.T, check_finite=False).T
    return (
        targets - linalg.cho_solve(factor, residuals @ targets.T, check_finite=False).T @ residuals
    ) / ridge


class _Trainer:
    """The cells of one training run, which are streamed again for each model."""

    def __init__(
        self, expression: Expression, codes: NDArray[np.intp], n_labels: int, rng: np.random.Generator
    ) -> None:
        self.expression, self.codes, self.n_labels = expression, codes, n_labels
        self.cells = np.concatenate(members(codes, n_labels))  # In order of label.
        self.folds = np.full(len(codes), -1)
        self.folds[self.cells] = stratified_folds(codes[self.cells], N_FOLDS, rng)
        group = np.where(codes >= 0, self.folds * n_labels + codes, -1)
        self.gene_means, *moments = _moments(expression, group, N_FOLDS * n_labels)
        self.expressed = np.flatnonzero(self.gene_means).astype(np.int32)
        if len(self.expressed) < 2:
            raise InputError("The labelled cells express fewer than two genes. Check the matrix.")
        self.moments = np.stack([part.take(self.expressed, axis=1) for part in moments])
        self.moments = self.moments.reshape(2, N_FOLDS, n_labels, -1)
        self.totals = self.moments.sum(axis=1)

    def _genes(
        self, moments: Floats, sizes: NDArray, n_genes: int, markers: Sequence[int]
    ) -> tuple[NDArray, Floats]:
        scores, variance = gene_scores(moments[0], moments[1], sizes)
        is_chosen = np.isin(self.expressed, markers)
        is_chosen[np.argpartition(-scores, min(n_genes, len(scores)) - 1)[:n_genes]] = True
        chosen = np.flatnonzero(is_chosen)
        chosen = chosen[top(scores[chosen], len(chosen))]
        scores = np.maximum(scores[chosen], 0.02 * np.maximum(scores[chosen], 0).mean() + TINY)
        weights = (scores / scores.max()) ** WEIGHT_POWER / np.sqrt(variance[chosen] + VARIANCE_FLOOR)
        return self.expressed[chosen], weights.astype(np.float32)

    def _read(self, cells: NDArray[np.intp], genes: NDArray, weights: Floats, n_jobs: int | None) -> Floats:
        row_of_cell = np.full(len(self.codes), -1)  # Other cells land in a spare last row.
        row_of_cell[cells] = np.arange(len(cells))
        dense = np.zeros((len(cells) + 1, len(genes)), np.float32)

        def fill(block: Block) -> None:
            add_by_group(*unit_cells(block, weights).arrays, row_of_cell[block.rows], dense)

        total = float(self.gene_means[genes].sum())
        for _ in self.expression.map_blocks(fill, genes=genes, total=total, n_jobs=n_jobs):
            pass
        return dense[:-1]

    def fit(
        self, fold: int | None, n_genes: int, markers: Sequence[int], n_jobs: int | None
    ) -> tuple[_Model, NDArray[np.intp], Floats, Floats]:
        """Fit without a fold. Give the model, the fold's cells, and their scores and likeness by label."""
        is_held = self.folds[self.cells] == fold
        kept, held = self.cells[~is_held], self.cells[is_held]
        sizes = np.bincount(self.codes[kept], minlength=self.n_labels)
        moments = self.totals if fold is None else self.totals - self.moments[:, fold]
        genes, weights = self._genes(moments, sizes, n_genes, markers)
        dense = self._read(np.concatenate([kept, held]), genes, weights, n_jobs)
        residuals, others = dense[: len(kept)], dense[len(kept) :]
        centroids, mean_squares = np.empty((2, self.n_labels, len(genes)), np.float32)
        for label, rows in enumerate(np.split(residuals, np.cumsum(sizes)[:-1])):
            centroids[label] = rows.mean(axis=0)
            mean_squares[label] = np.einsum("cg,cg->g", rows, rows) / len(rows)
            rows -= centroids[label]
        centre = centre_of(centroids, sizes)
        discriminants = ridge_solve(residuals, centroids - centre)
        # At equal variance, a rare label's noisy centroid does not count as a distant one.
        lengths = np.sum(discriminants * (centroids - centre), axis=1, keepdims=True) / len(kept)
        discriminants = np.ascontiguousarray(discriminants / np.sqrt(np.maximum(lengths, TINY)))
        scores = discriminants @ others.T - (discriminants @ centre)[:, None]
        model = _Model(genes, weights, centroids, mean_squares, discriminants)
        return model, held, scores, likeness_weights(centroids, sizes) @ others.T


def fit_linear(
    expression: Expression,
    genes: Sequence[str],
    codes: NDArray[np.integer],
    labels: list[str],
    *,
    name: str,
    markers: Sequence[int],
    n_genes: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> LinearReference:
    """Train on the cells whose code is not -1, three or more a label. `markers` are positions of genes."""
    sizes = np.bincount(codes[codes >= 0], minlength=len(labels))
    trainer = _Trainer(expression, _capped(codes, len(labels), rng), len(labels), rng)
    n_used = np.bincount(trainer.codes[trainer.cells], minlength=len(labels))

    n_folds = min(int(np.ceil(N_FOLDS * ENOUGH_HELD_OUT / n_used.min())), N_FOLDS)
    parts = [trainer.fit(fold, n_genes, markers, n_jobs)[1:] for fold in range(n_folds)]
    held, scores, likeness = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    truth = trainer.codes[held]
    n_held = np.bincount(truth, minlength=len(labels))
    mixing, offsets = calibrate(scores, truth, (np.sqrt(sizes) / n_held)[truth], n_used)
    called = (mixing @ scores + offsets[:, None]).argmax(axis=0)
    lowest = np.quantile(likeness[called, np.arange(len(held))], REJECTED, method="lower")

    model = trainer.fit(None, n_genes, markers, n_jobs)[0]
    recall = np.bincount(truth, called == truth) / n_held
    return LinearReference(
        name=name,
        labels=labels,
        genes=[genes[gene] for gene in model.genes],
        tables={
            "training": pd.DataFrame({"label": labels, "n_cells": sizes, "n_used": n_used, "recall": recall})
        },
        gene_means=trainer.gene_means[model.genes],
        gene_weights=model.gene_weights,
        centroids=model.centroids,
        mean_squares=model.mean_squares,
        discriminants=model.discriminants,
        n_used=n_used,
        mixing=mixing,
        offsets=offsets,
        log_prior=np.log(sizes) / 2,
        least_likeness=np.array([min(MARGIN * float(lowest), MAX_LEAST_LIKENESS)]),
    )
