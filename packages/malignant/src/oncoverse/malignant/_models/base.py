"""What every kind of model offers."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.expression import Expression
from oncoverse.core.modelfile import ModelFile


@dataclass
class Prediction:
    """A model's answer.

    `scores` are probabilities, NaN for an empty cell, and `codes` index `CALLS`. `params` and `record` are
    stored in `uns[key]["params"]` and `uns[key]`, and `columns` in `obs`, each under `<key>_<name>`.
    """

    scores: NDArray[np.float32]
    codes: NDArray[np.int8]
    params: dict[str, Any] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, NDArray[Any]] = field(default_factory=dict)


class Model(ABC):
    """A model for :func:`oncoverse.malignant.tl.classify`."""

    kind: ClassVar[str]
    name: str
    genes: Sequence[str]

    @abstractmethod
    def __init__(self, file: ModelFile) -> None:
        """Unpack a file. One that is not whole raises KeyError, IndexError or ValueError."""
        self.file = file

    def locate(self, expression: Expression) -> NDArray[np.int32]:
        """Give the position of each of the model's genes in the data, or -1."""
        return expression.genes.locate_symbols(self.genes)

    @abstractmethod
    def predict(
        self,
        expression: Expression,
        positions: NDArray[np.int32],
        samples: "pd.Categorical[Any] | None",
        n_jobs: int | None,
    ) -> Prediction:
        """Score every cell. `positions` come from `locate`."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, whose path `classify(model=...)` accepts."""
        self.file.save(path)
