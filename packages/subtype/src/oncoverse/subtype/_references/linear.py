"""The default trained reference: linear discriminants of weighted, unit-length cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.expression import Block
from oncoverse.core.rowwise import product

from .._names import Reason
from .base import Annotation, Query, Reference
from .multinomial import distinct

Floats = NDArray[np.float32]
MIN_SHARED_GENES = 20
TINY = np.float32(1e-12)


def unit_cells(block: Block, gene_weights: Floats) -> Block:
    """Log, weigh and scale each cell to length 1, in place."""
    values = block.log1p().data
    values *= gene_weights.take(block.indices)
    lengths = np.diff(block.indptr)
    # reduceat would give an empty row the next one's first value.
    squares = np.add.reduceat(np.square(values), block.indptr[:-1][lengths > 0])
    values /= np.repeat(np.sqrt(squares) + TINY, lengths[lengths > 0])
    return block


def softmax(logits: NDArray[np.floating], axis: int = -1) -> NDArray[np.floating]:
    odds = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return odds / odds.sum(axis=axis, keepdims=True)


def likeness_weights(centroids: Floats, sizes: NDArray) -> Floats:
    """Give each label the vector whose product with a new cell of that label is 1 on average."""
    # A centroid holds its own cells' noise, so the mean cosine is taken between different cells.
    cosine = (sizes * np.sum(centroids**2, axis=1) - 1) / np.maximum(sizes - 1, 1)
    return (centroids / np.maximum(cosine, 0.01)[:, None]).astype(np.float32)


@dataclass(eq=False, repr=False, kw_only=True)
class LinearReference(Reference):
    """One discriminant a label, and a calibration that turns their scores into log odds."""

    KIND = "subtype-linear"

    gene_means: Floats  # Counts per 10,000. Cells are scaled to their sum over the genes that are measured.
    gene_weights: Floats
    # Labels by genes, in the space of `unit_cells`.
    centroids: Floats
    mean_squares: Floats
    discriminants: Floats
    n_used: NDArray[np.int64]
    mixing: NDArray[np.float64]  # Labels by scores.
    offsets: NDArray[np.float64]
    # Rare labels are favoured when a label is chosen. Adding this undoes that, for the confidence.
    log_prior: NDArray[np.float64]
    least_likeness: NDArray[np.float64]  # One number.

    def _arrays(self) -> Mapping[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in LinearReference.__annotations__}

    def _on_genes(self, measured: NDArray[np.bool_]) -> tuple[Floats, Floats, float]:
        """Restate the model on the measured genes: weights, offsets and the least likeness.

        The weights give each label's log odds, then its likeness.
        """
        centre = centre_of(self.centroids, self.n_used)
        separation = np.sum((self.centroids - centre) * self.discriminants, axis=1)
        # Cells regain length 1 on fewer genes, and so must their centroids.
        kept = np.maximum(self.mean_squares @ measured, TINY)
        centroids = self.centroids * measured / np.sqrt(kept)[:, None]
        centre = centre_of(centroids, self.n_used)
        discriminants = self.discriminants * measured
        left = np.maximum(np.sum((centroids - centre) * discriminants, axis=1), TINY)
        stretch = np.sqrt(kept.mean())
        share = np.clip(stretch * left / np.maximum(separation, TINY), 1e-3, 1)
        weights = (self.mixing * (stretch * np.sqrt(share.mean() / share))) @ discriminants
        both = np.vstack([weights, likeness_weights(centroids, self.n_used)])
        # Likeness is noisier on fewer genes.
        least = 1 - (1 - self.least_likeness.item()) / kept.mean() ** 0.15
        return np.ascontiguousarray(both.T, np.float32), (self.offsets - weights @ centre), least

    def predict(self, query: Query) -> Annotation:
        expression, n_labels = query.expression, len(self.labels)
        positions = distinct(expression.genes.locate(self.genes))
        self.check_coverage(positions, expression, min(MIN_SHARED_GENES, (len(self.genes) + 1) // 2))
        measured = positions >= 0
        weights, offsets, least_likeness = self._on_genes(measured)
        allowed = np.flatnonzero([label not in query.exclude for label in self.labels])

        def label(block: Block) -> tuple[NDArray, NDArray, NDArray]:
            products = product(unit_cells(block, self.gene_weights), weights)
            logits, cells = products[:, :n_labels] + offsets, np.arange(block.n_rows)
            likeness = products[cells, n_labels + logits.argmax(axis=1)]
            best = logits[:, allowed].argmax(axis=1)
            confidence = softmax((logits + self.log_prior)[:, allowed])[cells, best]
            faults = [np.diff(block.indptr) == 0, likeness < least_likeness]
            why = np.select(faults, [Reason.TOO_FEW_GENES, Reason.UNLIKE_THE_REFERENCE], Reason.NONE)
            return allowed[best], confidence, why

        codes, confidence = np.zeros(expression.n_cells, np.intp), np.zeros(expression.n_cells, np.float32)
        reason = np.full(expression.n_cells, Reason.EXCLUDED, np.int8)
        if len(allowed):
            total = float(self.gene_means[measured].sum())
            for rows, result in expression.map_blocks(
                label, genes=positions, total=total, n_jobs=query.n_jobs
            ):
                codes[rows], confidence[rows], reason[rows] = result
        annotation = Annotation.from_codes(self.labels, codes, confidence, reason)
        annotation.record = {"n_genes_measured": int(measured.sum())}
        return annotation


def label_shares(sizes: NDArray) -> Floats:
    """Weigh labels between equally and by their cells: a rare label's mean matters, but is noisy."""
    return (np.sqrt(sizes) / np.sqrt(sizes).sum()).astype(np.float32)


def centre_of(centroids: Floats, sizes: NDArray) -> Floats:
    return label_shares(sizes) @ centroids
