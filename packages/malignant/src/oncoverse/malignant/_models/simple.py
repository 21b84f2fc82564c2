"""What the papers' two kinds of model share: counts per 10,000, a cut at 0.5, and tables."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.errors import OncoverseWarning
from oncoverse.core.expression import Block, Expression
from oncoverse.core.modelfile import ModelFile
from oncoverse.core.rowwise import add_by_group

from .._calls import CALLS, MALIGNANT, NORMAL, UNCERTAIN, probabilities
from ._kernels import keep_columns
from .base import Model, Prediction, gene_table

TOTAL = 1e4


class SimpleModel(Model):
    """A model with no uncertain band."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.name = file.metadata["name"]
        self.genes = file.arrays["genes"].tolist()
        self.intercept = float(file.arrays["intercept"][0])
        if not self.genes or len(set(self.genes)) < len(self.genes):
            raise ValueError("its genes are missing or repeated")

    def check_coverage(self, positions: NDArray[np.int32], expression: Expression) -> None:
        super().check_coverage(positions, expression)
        if (share := np.mean(positions >= 0)) < 0.5:
            warnings.warn(
                f"Only {share:.0%} of the genes of {self.name!r} are measured. It cannot allow for that, and "
                "misses many malignant cells. Give the matrix before genes were filtered, or use the "
                "default model.",
                OncoverseWarning,
                stacklevel=3,
            )


def gene_taker(expression: Expression, positions: NDArray[np.int32]) -> Callable[[Block], Block]:
    """Make the function that cuts a block to the genes at `positions`, as counts per 10,000 of all genes."""
    column_of = np.full(expression.genes.n_genes, -1, dtype=np.int32)
    column_of[positions[positions >= 0]] = np.flatnonzero(positions >= 0)
    is_kept = (column_of >= 0).astype(np.uint8)

    def take(block: Block) -> Block:
        keep_columns(*block.arrays, is_kept, column_of, TOTAL)
        return block._replace(data=block.data[: block.indptr[-1]], indices=block.indices[: block.indptr[-1]])

    return take


def settle(block: Block, log_odds: NDArray[np.float64], n_genes: int) -> NDArray[np.float32]:
    """Blank the log-odds of cells with none of the model's genes, and sum the cells of each call."""
    log_odds[np.diff(block.indptr) == 0] = np.nan
    sums = np.zeros((len(CALLS), n_genes), dtype=np.float32)
    add_by_group(*block.arrays, cut(log_odds), sums)
    return sums


def cut(log_odds: NDArray[np.float64]) -> NDArray[np.int8]:
    return np.select([log_odds > 0, log_odds <= 0], [MALIGNANT, NORMAL], UNCERTAIN).astype(np.int8)


def prediction(
    log_odds: NDArray[np.float64],
    genes: Sequence[str],
    contribution: NDArray[np.float64],
    log_difference: NDArray[np.float64],
) -> Prediction:
    """The last two compare the average malignant call with the average normal one, by `call_means`."""
    codes = cut(log_odds)
    table = gene_table(genes, contribution, log_difference)
    sides = (
        f"{CALLS[call]} calls" if (codes == call).any() else "the model's baseline"
        for call in (MALIGNANT, NORMAL)
    )
    scores = probabilities(log_odds)
    return Prediction(
        scores, codes, {"threshold": 0.5}, {"genes": table, "genes_contrast": " against ".join(sides)}
    )


def call_means(sums: NDArray[np.floating], log_odds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Divide the sums over the malignant calls and the normal ones by their numbers."""
    return sums[:2] / np.maximum([[np.sum(log_odds > 0)], [np.sum(log_odds <= 0)]], 1)
