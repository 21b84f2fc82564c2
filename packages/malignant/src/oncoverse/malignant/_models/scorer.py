"""The network's log-odds from expression, for blocks of sparse rows, and the genes behind them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.expression import Block
from oncoverse.core.rowwise import aligned, product

from .._calls import CALLS, MALIGNANT, NORMAL
from .architecture import Layer, forward, tuning
from .base import gene_table

_PATH_STEPS = 16


class Weights:
    """The network's arrays, unpacked."""

    def __init__(self, arrays: Mapping[str, NDArray], temperature: float) -> None:
        self.genes: list[str] = arrays["genes"].tolist()
        self.temperature = temperature
        # Looking up each detected gene's row is most of the work, and 8-bit rows stay in the cache.
        self.projection = aligned(arrays["projection"])
        self.arrays = {name: array for name, array in arrays.items() if array.dtype == np.float32}
        # Kernels do not check bounds, so shapes are proved first, by a cell in plain NumPy.
        sums = np.einsum("rg,gd->rd", np.vstack([self.arrays["mean"], self.arrays["share"]]), self.projection)
        sums = sums * self.arrays["projection_step"]
        forward(sums, sums, sums[0], self.plain_layer, np)
        sizes = {len(self.genes), len(set(self.genes)), len(self.projection), len(self.arrays["mean"])}
        if len(sizes) > 1:
            raise ValueError("its genes do not match its weights")

    def layer(self, name: str, values: NDArray[np.floating]) -> NDArray[np.float32]:
        return product(values, self.arrays[name]) + self.arrays[f"{name}_bias"]

    def plain_layer(self, name: str, values: NDArray[np.floating]) -> NDArray[np.floating]:
        # NumPy would stretch an axis of one.
        if self.arrays[name].shape != (values.shape[1], len(self.arrays[f"{name}_bias"])):
            raise ValueError(f"its layer {name} has the wrong size")
        # BLAS would leave its threads spinning, in the way of whatever runs next.
        return (
            np.einsum("ri,io->ro", values, self.arrays[name].astype(np.float64)) + self.arrays[f"{name}_bias"]
        )


class Scorer:
    """A network adapted to the genes that one data set measures."""

    def __init__(self, weights: Weights, is_measured: NDArray[np.bool_]) -> None:
        self._weights, self._step = weights, weights.arrays["projection_step"]
        self.average_cell = weights.arrays["mean"] * is_measured
        # Counts per million of the whole transcriptome, of which the measured genes are a known share.
        self.total = 1e6 * float(weights.arrays["share"][is_measured].sum(dtype=np.float64))
        self._measured, self._complete = self._sums(np.vstack([self.average_cell, weights.arrays["mean"]]))

    def _sums(self, rows: Block | NDArray[np.floating]) -> NDArray[np.float32]:
        return product(rows, self._weights.projection) * self._step

    def _log_odds(self, sums: NDArray[np.floating], layer: Layer) -> NDArray[np.floating]:
        measured = np.broadcast_to(self._measured, sums.shape)
        parts = forward(sums, measured, self._complete, layer, np)
        log_odds = (parts.teacher + parts.correction) / self._weights.temperature
        bias = self._weights.arrays.get("tuning_bias")
        return log_odds if bias is None else log_odds + tuning(sums, measured, bias)

    def log_odds(self, block: Block) -> NDArray[np.floating]:
        """Score a block that was scaled to `self.total` and logged."""
        return self._log_odds(self._sums(block), self._weights.layer)

    def contributions(self, start: NDArray[np.float64], end: NDArray[np.float64]) -> NDArray[np.float64]:
        """Share the gap in log-odds between two log profiles among the genes (integrated gradients)."""
        first, last = self._sums(np.vstack([start, end])).astype(np.float64)
        path = first + (np.arange(_PATH_STEPS)[:, None] + 0.5) / _PATH_STEPS * (last - first)
        nudge = 1e-4
        nudged = (path[:, None] + nudge * np.eye(len(first) + 1, len(first), k=-1)).reshape(-1, len(first))
        log_odds = self._log_odds(nudged, self._weights.plain_layer).reshape(_PATH_STEPS, -1)
        slope = (log_odds[:, 1:] - log_odds[:, :1]).mean(axis=0) / nudge
        return (end - start) * np.einsum("gd,d->g", self._weights.projection, slope * self._step)

    def driving_genes(
        self, expression_by_call: NDArray[np.float64], counts: NDArray[np.integer]
    ) -> tuple[pd.DataFrame, str]:
        """Compare the average malignant call with the average normal one; training stands in for either."""
        profiles, labels = [], []
        for call in (MALIGNANT, NORMAL):
            profiles.append(expression_by_call[call] / counts[call] if counts[call] else self.average_cell)
            labels.append(f"{CALLS[call]} calls" if counts[call] else "the model's average cell")
        contribution = self.contributions(profiles[1], profiles[0])
        table = gene_table(self._weights.genes, contribution, profiles[0] - profiles[1])
        return table, " against ".join(labels)
