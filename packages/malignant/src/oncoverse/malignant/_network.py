"""Run a trained network on blocks of sparse rows. Nothing here knows of AnnData."""

import os
from functools import cache
from importlib.resources import as_file, files

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.errors import ModelFileError
from oncoverse.core.expression import Block
from oncoverse.core.modelfile import ModelFile

from ._architecture import Layer, forward
from ._kernels import add_products

KIND = "malignant-network"
_PATH_STEPS = 16


class Network:
    """A model file, unpacked."""

    def __init__(self, file: ModelFile) -> None:
        self.name: str = file.metadata["name"]
        self.temperature: float = file.metadata["temperature"]
        self.genes: list[str] = file.arrays["genes"].tolist()
        # Looking up each detected gene's row is most of the work, and 8-bit rows stay in the cache.
        self.projection = _aligned(file.arrays["projection"])
        self.arrays = {name: array for name, array in file.arrays.items() if array.dtype == np.float32}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Network":
        file = ModelFile.load(path, kind=KIND)
        try:
            network = cls(file)
            # Kernels do not check bounds, so shapes are proved first, by a cell in plain NumPy.
            sums = np.vstack([network.arrays["mean"], network.arrays["share"]]) @ network.projection
            sums = sums * network.arrays["projection_step"]
            forward(sums, sums, sums[0], network.plain_layer, np)
            if len(network.genes) != len(network.projection) or len(set(network.genes)) < len(network.genes):
                raise ValueError("its genes do not match its weights")
        except (KeyError, IndexError, ValueError) as error:
            raise ModelFileError(
                f"{path} is not a whole malignant network ({error!r}). Train it again."
            ) from error
        return network

    def plain_layer(self, name: str, values: NDArray[np.floating]) -> NDArray[np.floating]:
        # BLAS would leave its threads spinning, in the way of whatever runs next.
        return (
            np.einsum("ri,io->ro", values, self.arrays[name].astype(np.float64)) + self.arrays[f"{name}_bias"]
        )


@cache
def default_network() -> Network:
    with as_file(files(__package__) / "data/default.npz") as path:
        return Network.load(path)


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
