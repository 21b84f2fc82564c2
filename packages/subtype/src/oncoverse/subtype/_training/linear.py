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
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Block, Expression
from oncoverse.core.rowwise import add_by_group
from oncoverse.core.slots import members

from .._references.linear import TINY, Floats, LinearReference
from .calibration import calibrate, least_likeness
from .gene_selection import top

N_FOLDS = 3
MAX_CELLS, MAX_STORED_CELLS = 20_000, 4000
STEPS = 25  # Of a stored cell, for each unit of log1p.
ENOUGH_HELD_OUT = 200  # Cells of every label, after which the other folds are not needed.
TOTAL = 1e4
VARIANCE_FLOOR = 0.3  # Of log1p values. It keeps a gene seen in two or three cells from looking perfect.
PAIR_POWER, WEIGHT_POWER = 1.5, 1 / 3
SHRINKAGE = 0.13  # The ridge, over the variance of all genes together, times the root of the number of cells.


class _Model(NamedTuple):
    genes: NDArray[np.int32]
    gene_weights: Floats
    centre: Floats
    centroids: Floats
    discriminants: Floats


def _label_shares(sizes: NDArray) -> Floats:
    """Weigh labels between equally and by their cells: a rare label's mean matters, but is noisy."""
    return (np.sqrt(sizes) / np.sqrt(sizes).sum()).astype(np.float32)


def _levelled(sizes: NDArray, total: int) -> NDArray[np.intp]:
    """Cut the largest labels to one size, so that no more than `total` cells are left."""
    rising = np.sort(sizes)
    return np.minimum(sizes, np.max((total - np.cumsum(rising) + rising) // np.arange(len(sizes), 0, -1)))


def _moments(
    expression: Expression, group: NDArray[np.intp], n_groups: int, total: float
) -> tuple[Floats, Floats, Floats]:
    """Give each gene's mean, and by group the sums of its log1p and their squares. Group -1 is left out."""
    logs, squares = np.zeros((2, n_groups + 1, expression.genes.n_genes), np.float32)
    linear = np.zeros((2, expression.genes.n_genes), np.float32)

    def add(block: Block) -> None:
        own = group[block.rows]
        add_by_group(*block.arrays, np.minimum(own, 0), linear)
        add_by_group(*block.log1p().arrays, own, logs)
        np.square(block.data, out=block.data)
        add_by_group(*block.arrays, own, squares)

    for _ in expression.map_blocks(add, total=total, n_jobs=1):  # One thread, as all add to the same sums.
        pass
    return linear[0] / np.float32(np.sum(group >= 0)), logs[:-1], squares[:-1]


def gene_scores(sums: Floats, squares: Floats, sizes: NDArray) -> tuple[Floats, Floats]:
    """Give each gene's squared contrast between labels, less what chance gives, and its variance in them.

    Pairs of labels that are close count most, or the genes of lineages would crowd out those of subtypes.
    """
    shares, inverse = _label_shares(sizes), (1 / sizes).astype(np.float32)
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


def _unit_cells(logs: Floats, gene_weights: Floats) -> Floats:
    """Weigh the genes and give each cell length 1, in place."""
    logs *= gene_weights
    logs /= np.sqrt(np.einsum("cg,cg->c", logs, logs))[:, None] + TINY
    return logs


def _discriminate(cells: Floats, sizes: NDArray) -> tuple[Floats, Floats, Floats]:
    """Give the centre, centroids and discriminants of cells in order of label, overwriting them."""
    groups = np.split(cells, np.cumsum(sizes)[:-1])
    centroids = np.array([rows.mean(axis=0) for rows in groups])
    for rows, centroid in zip(groups, centroids, strict=True):
        rows -= centroid
    centre = _label_shares(sizes) @ centroids
    discriminants = ridge_solve(cells, centroids - centre)
    # Scores get like variances, so that a rare label's noisy centroid does not count as a distant one.
    variances = np.sum(discriminants * (centroids - centre), axis=1, keepdims=True) / len(cells)
    return centre, centroids, np.ascontiguousarray(discriminants / np.sqrt(np.maximum(variances, TINY)))


class _Trainer:
    """The cells of one training run, which are streamed again for each model's genes."""

    def __init__(
        self,
        expression: Expression,
        groups: list[NDArray[np.intp]],
        n_genes: int,
        markers: Sequence[int],
        n_jobs: int | None,
        total: float = TOTAL,
    ) -> None:
        self.expression, self.n_jobs = expression, n_jobs
        self.cells, self.sizes = np.concatenate(groups), np.array([len(cells) for cells in groups])
        self.codes = np.repeat(np.arange(len(groups)), self.sizes)
        self.folds = np.arange(len(self.cells)) % N_FOLDS
        group = np.full(expression.n_cells, -1)
        group[self.cells] = self.folds * len(groups) + self.codes
        self.gene_means, *moments = _moments(expression, group, N_FOLDS * len(groups), total)
        self.expressed = np.flatnonzero(self.gene_means).astype(np.int32)
        if len(self.expressed) < 2:
            raise InputError("The labelled cells express fewer than two genes. Check the matrix.")
        self.n_genes, self.is_marker = min(n_genes, len(self.expressed)), np.isin(self.expressed, markers)
        self.moments = np.stack([part.take(self.expressed, axis=1) for part in moments])
        self.moments = self.moments.reshape(2, N_FOLDS, len(groups), -1)
        self.totals = self.moments.sum(axis=1)

    def _choose_genes(self, moments: Floats, sizes: NDArray) -> tuple[NDArray[np.int32], Floats]:
        """Give the genes, the best first, and their weights."""
        scores, variance = gene_scores(moments[0], moments[1], sizes)
        is_chosen = self.is_marker.copy()
        is_chosen[np.argpartition(-scores, self.n_genes - 1)[: self.n_genes]] = True
        chosen = np.flatnonzero(is_chosen)
        chosen = chosen[top(scores[chosen], len(chosen))]
        scores = np.maximum(scores[chosen], 0.02 * np.maximum(scores[chosen], 0).mean() + TINY)
        weights = (scores / scores.max()) ** WEIGHT_POWER / np.sqrt(variance[chosen] + VARIANCE_FLOOR)
        return self.expressed[chosen], weights.astype(np.float32)

    def _read_logs(self, cells: NDArray[np.intp], genes: NDArray[np.int32]) -> Floats:
        row_of_cell = np.full(self.expression.n_cells, -1)  # Other cells land in a spare last row.
        row_of_cell[cells] = np.arange(len(cells))
        dense = np.zeros((len(cells) + 1, len(genes)), np.float32)

        def fill(block: Block) -> None:
            add_by_group(*block.log1p().arrays, row_of_cell[block.rows], dense)

        total = float(self.gene_means[genes].sum())
        for _ in self.expression.map_blocks(fill, genes=genes, total=total, n_jobs=self.n_jobs):
            pass
        return dense[:-1]

    def hold_out(self, fold: int) -> tuple[NDArray[np.intp], Floats, Floats]:
        """Fit without a fold. Give its cells' codes, their scores and their products with the centroids."""
        is_held = self.folds == fold
        sizes = np.bincount(self.codes[~is_held])
        genes, weights = self._choose_genes(self.totals - self.moments[:, fold], sizes)
        logs = self._read_logs(self.cells[np.argsort(is_held, kind="stable")], genes)
        kept, held = np.split(_unit_cells(logs, weights), [sizes.sum()])
        centre, centroids, discriminants = _discriminate(kept, sizes)
        return self.codes[is_held], held @ discriminants.T - discriminants @ centre, held @ centroids.T

    def fit(self) -> tuple[_Model, NDArray[np.uint8], NDArray[np.int16]]:
        """Fit to every cell. Give the model, and a sample of the cells with their codes."""
        genes, weights = self._choose_genes(self.totals, self.sizes)
        logs = self._read_logs(self.cells, genes)
        rank_in_label = np.arange(len(logs)) - np.searchsorted(self.codes, self.codes)
        is_stored = rank_in_label < _levelled(self.sizes, MAX_STORED_CELLS)[self.codes]
        stored = (logs[is_stored] * STEPS + 0.5).astype(np.uint8)
        model = _Model(genes, weights, *_discriminate(_unit_cells(logs, weights), self.sizes))
        return model, stored, self.codes[is_stored].astype(np.int16)


# NumPy and SciPy each bring BLAS threads, which spin against each other: 20 times slower on a busy machine.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def _fit(
    trainer: _Trainer, name: str, genes: Sequence[str], labels: list[str], sizes: NDArray[np.int64]
) -> tuple[LinearReference, NDArray[np.int32]]:
    """Give the reference, and its genes' positions. `sizes` counts cells from before any were cut."""
    n_folds = min(int(np.ceil(N_FOLDS * ENOUGH_HELD_OUT / trainer.sizes.min())), N_FOLDS)
    truth, scores, products = map(np.concatenate, zip(*map(trainer.hold_out, range(n_folds)), strict=True))
    n_held = np.bincount(truth)
    mixing, offsets = calibrate(scores, truth, (np.sqrt(sizes) / n_held)[truth], trainer.sizes)
    called = (scores @ mixing + offsets).argmax(axis=1)
    table = pd.DataFrame({"label": labels, "n_cells": sizes, "n_used": trainer.sizes})
    table["recall"] = np.bincount(truth, called == truth) / n_held

    model, cells, cell_codes = trainer.fit()
    reference = LinearReference(
        name=name,
        labels=labels,
        genes=[genes[gene] for gene in model.genes],
        tables={"training": table},
        gene_means=trainer.gene_means[model.genes],
        gene_weights=model.gene_weights,
        centre=model.centre,
        centroids=model.centroids,
        discriminants=model.discriminants,
        mixing=mixing,
        offsets=offsets,
        sizes=sizes,
        least=np.array([least_likeness(values, truth, called) for values in (scores, products)], np.float32),
        cells=cells,
        cell_codes=cell_codes,
    )
    return reference, model.genes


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
    groups = [rng.permutation(cells) for cells in members(codes, len(labels))]
    sizes = np.array([len(cells) for cells in groups])
    groups = [cells[:n_used] for cells, n_used in zip(groups, _levelled(sizes, MAX_CELLS), strict=True)]
    return _fit(_Trainer(expression, groups, n_genes, markers, n_jobs), name, genes, labels, sizes)[0]


def refit(
    reference: LinearReference, genes: NDArray[np.intp], n_jobs: int | None
) -> tuple[LinearReference, NDArray[np.intp]]:
    """Train on some of a reference's genes, from its stored cells. Give also which of them the result reads.

    Dropping the weights of missing genes would not do: those that are left were fitted to balance them.
    """
    from anndata import AnnData

    linear = np.expm1(np.arange(256, dtype=np.float32) / STEPS)[reference.cells[:, genes]]
    expression = Expression(AnnData(linear), scale="linear")
    groups = members(reference.cell_codes, len(reference.labels))
    names = [reference.genes[gene] for gene in genes]
    trainer = _Trainer(expression, groups, len(genes), (), n_jobs, float(reference.gene_means[genes].sum()))
    model, used = _fit(trainer, reference.name, names, reference.labels, reference.sizes)
    return model, genes[used]
