"""Logistic regression on counts per 10,000, not logged. A gene that is not measured counts as zero."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.expression import Block, Expression
from oncoverse.core.modelfile import ModelFile

from ._kernels import score_linear
from .base import Prediction
from .simple import TOTAL, SimpleModel, call_means, prediction


class Linear(SimpleModel):
    """scMalignantFinder's kind of model."""

    kind = "malignant-linear"

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.weights = file.arrays["weights"].astype(np.float64).reshape(len(self.genes))

    def predict(
        self,
        expression: Expression,
        positions: NDArray[np.int32],
        samples: "pd.Categorical[Any] | None",
        n_jobs: int | None,
    ) -> Prediction:
        measured = positions >= 0
        weights = np.zeros(expression.genes.n_genes)
        weights[positions[measured]] = self.weights[measured]
        log_odds = np.empty(expression.n_cells)

        def score(block: Block) -> NDArray[np.float64]:
            sums = np.zeros((2, len(weights)))
            score_linear(*block.arrays, weights, self.intercept, TOTAL, log_odds[block.rows], sums)
            return sums[:, positions] * measured

        sums = np.zeros((2, len(positions)))
        for _, of_block in expression.map_blocks(score, n_jobs=n_jobs):
            sums += of_block
        malignant, normal = call_means(sums, log_odds)
        return prediction(
            log_odds, self.genes, self.weights * (malignant - normal), np.log1p(malignant) - np.log1p(normal)
        )
