"""Run a trained network on blocks of sparse rows. Nothing here knows of AnnData."""

import warnings
from functools import cache
from importlib.resources import as_file, files
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import OncoverseWarning
from oncoverse.core.expression import Block, Expression
from oncoverse.core.modelfile import ModelFile

from .._calls import CALLS, MALIGNANT, NORMAL, UNCERTAIN_BAND, call_codes, min_detected_genes
from .._kernels import add_by_group, add_products
from .architecture import Layer, forward
from .base import Model, Prediction

PANEL_GENES = 1000
N_REPORTED_GENES = 200
_PATH_STEPS = 16


class Network(Model):
    """The default model, or another of its kind."""

    kind = "malignant-network"

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.name = file.metadata["name"]
        self.temperature: float = file.metadata["temperature"]
        self.genes = file.arrays["genes"].tolist()
        # Looking up each detected gene's row is most of the work, and 8-bit rows stay in the cache.
        self.projection = _aligned(file.arrays["projection"])
        self.arrays = {name: array for name, array in file.arrays.items() if array.dtype == np.float32}
        # Kernels do not check bounds, so shapes are proved first, by a cell in plain NumPy.
        sums = np.vstack([self.arrays["mean"], self.arrays["share"]]) @ self.projection
        sums = sums * self.arrays["projection_step"]
        forward(sums, sums, sums[0], self.plain_layer, np)
        if len(self.genes) != len(self.projection) or len(set(self.genes)) < len(self.genes):
            raise ValueError("its genes do not match its weights")

    def predict(
        self,
        expression: Expression,
        positions: NDArray[np.int32],
        samples: "pd.Categorical[Any] | None",
        n_jobs: int | None,
    ) -> Prediction:
        n_measured = int(np.sum(positions >= 0))
        scorer = Scorer(self, positions >= 0)
        needed = min_detected_genes(n_measured)
        scores, codes, by_call = _score_cells(expression, scorer, positions, needed, n_jobs)
        genes, contrast = _driving_genes(
            scorer, self.genes, by_call, np.bincount(codes, minlength=len(CALLS))
        )
        if n_measured < PANEL_GENES:
            caveat = (
                f"Only {n_measured} of the model's genes are measured. With so few, normal epithelium is "
                "often called malignant. If the data were cut to variable genes, give the full matrix."
            )
            warnings.warn(caveat, OncoverseWarning, stacklevel=3)
        params = {"uncertain_band": np.array(UNCERTAIN_BAND), "min_detected_genes": needed}
        return Prediction(scores, codes, params, {"genes": genes, "genes_contrast": contrast})

    def plain_layer(self, name: str, values: NDArray[np.floating]) -> NDArray[np.floating]:
        # BLAS would leave its threads spinning, in the way of whatever runs next.
        return (
            np.einsum("ri,io->ro", values, self.arrays[name].astype(np.float64)) + self.arrays[f"{name}_bias"]
        )


@cache
def default_network() -> Network:
    with as_file(files("oncoverse.malignant") / "data/default.npz") as path:
        return Network(ModelFile.load(path, kind=Network.kind))


class Scorer:
    """A network adapted to the genes that one data set measures."""

    def __init__(self, network: Network, is_measured: NDArray[np.bool_]) -> None:
        self._arrays, self._plain_layer = network.arrays, network.plain_layer
        self._temperature = network.temperature
        self._projection, self._step = network.projection, network.arrays["projection_step"]
        self.average_cell = network.arrays["mean"] * is_measured
        # Counts per million of the whole transcriptome, of which the measured genes are a known share.
        self.total = 1e6 * float(network.arrays["share"][is_measured].sum(dtype=np.float64))
        self._measured = self._project(self.average_cell)
        self._complete = self._project(network.arrays["mean"])

    def _sums(self, block: Block) -> NDArray[np.float32]:
        sums = np.zeros((block.n_rows, len(self._step)), dtype=np.float32)
        add_products(*block.arrays, self._projection, sums)
        return sums * self._step

    def _project(self, profile: NDArray[np.floating]) -> NDArray[np.float32]:
        return self._sums(_as_block(profile[None]))[0]

    def _layer(self, name: str, values: NDArray[np.floating]) -> NDArray[np.float32]:
        out = np.tile(self._arrays[f"{name}_bias"], (len(values), 1))
        add_products(*_as_block(values).arrays, self._arrays[name], out)
        return out

    def _log_odds(self, sums: NDArray[np.floating], layer: Layer) -> NDArray[np.floating]:
        measured = np.broadcast_to(self._measured, sums.shape)
        parts = forward(sums, measured, self._complete, layer, np)
        return (parts.teacher + parts.correction) / self._temperature

    def log_odds(self, block: Block) -> NDArray[np.floating]:
        """Score a block that was scaled to `self.total` and logged."""
        return self._log_odds(self._sums(block), self._layer)

    def contributions(self, start: NDArray[np.float64], end: NDArray[np.float64]) -> NDArray[np.float64]:
        """Share the gap in log-odds between two log profiles among the genes (integrated gradients)."""
        first, last = (self._project(profile).astype(np.float64) for profile in (start, end))
        path = first + (np.arange(_PATH_STEPS)[:, None] + 0.5) / _PATH_STEPS * (last - first)
        nudge = 1e-4
        nudged = path[:, None] + nudge * np.eye(len(first) + 1, len(first), k=-1)
        log_odds = self._log_odds(nudged.reshape(-1, len(first)), self._plain_layer).reshape(_PATH_STEPS, -1)
        slope = (log_odds[:, 1:] - log_odds[:, :1]).mean(axis=0) / nudge
        return (end - start) * np.einsum("gd,d->g", self._projection, slope * self._step)


def _as_block(values: NDArray[np.floating]) -> Block:
    n_rows, width = values.shape
    columns = np.tile(np.arange(width, dtype=np.int32), n_rows)
    return Block(0, values.astype(np.float32).ravel(), columns, np.arange(n_rows + 1, dtype=np.int64) * width)


def _aligned(array: NDArray[np.int8]) -> NDArray[np.int8]:
    """Copy to the start of a cache line, so that a row spans as few as it can."""
    spare = np.empty(array.size + 64, dtype=np.int8)
    copy = spare[-spare.ctypes.data % 64 :][: array.size].reshape(array.shape)
    copy[:] = array
    return copy


def _score_cells(
    expression: Expression, scorer: Scorer, positions: NDArray[np.int32], needed: int, n_jobs: int | None
) -> tuple[NDArray[np.float32], NDArray[np.int8], NDArray[np.float64]]:
    """Give each cell's score and call, and the summed log expression of the cells of each call."""

    def score_block(block: Block) -> tuple[NDArray, NDArray, NDArray]:
        n_detected = np.diff(block.indptr)
        scores = np.where(
            n_detected > 0, (1 + np.tanh(scorer.log_odds(block.log1p()).astype(np.float64) / 2)) / 2, np.nan
        )
        scores = scores.astype(np.float32)
        codes = call_codes(scores, n_detected >= needed)
        sums = np.zeros((len(CALLS), len(positions)), dtype=np.float32)
        add_by_group(*block.arrays, codes, sums)
        return scores, codes, sums

    scores, codes = np.empty(expression.n_cells, np.float32), np.empty(expression.n_cells, np.int8)
    by_call = np.zeros((len(CALLS), len(positions)))
    for rows, result in expression.map_blocks(
        score_block, genes=positions, total=scorer.total, n_jobs=n_jobs
    ):
        scores[rows], codes[rows], sums = result
        by_call += sums
    return scores, codes, by_call


def _driving_genes(
    scorer: Scorer, names: list[str], expression_by_call: NDArray[np.float64], counts: NDArray[np.integer]
) -> tuple[pd.DataFrame, str]:
    """Compare the average malignant call with the average normal one, or with training if one is absent."""
    profiles, labels = [], []
    for call in (MALIGNANT, NORMAL):
        profiles.append(expression_by_call[call] / counts[call] if counts[call] else scorer.average_cell)
        labels.append(f"{CALLS[call]} calls" if counts[call] else "the model's average cell")
    contribution = scorer.contributions(profiles[1], profiles[0])
    top = np.argsort(-np.abs(contribution))[: min(N_REPORTED_GENES, np.count_nonzero(contribution))]
    table = pd.DataFrame(
        {
            "gene": np.array([names[gene] for gene in top], dtype=object),
            "contribution": contribution[top],
            "log_difference": (profiles[0] - profiles[1])[top],
        }
    )
    return table, " against ".join(labels)
