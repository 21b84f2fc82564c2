"""Some of a data set's cells, for a model to score."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.expression import Block, Expression

Result = TypeVar("Result")


class ChosenCells(Expression):
    """A view whose blocks hold only the chosen cells, numbered from zero, on the scale of the whole."""

    def __init__(self, whole: Expression, is_chosen: NDArray[np.bool_]) -> None:
        vars(self).update(vars(whole))
        self._whole, self._is_chosen = whole, is_chosen
        self._n_before = np.r_[0, np.cumsum(is_chosen)]
        self.n_cells = int(self._n_before[-1])

    def map_blocks(
        self, function: Callable[[Block], Result], **options: Any
    ) -> Iterator[tuple[slice, Result]]:
        def run(block: Block) -> list[tuple[slice, Result]]:
            rows = np.flatnonzero(self._is_chosen[block.rows])
            if not len(rows):
                return []
            start = int(self._n_before[block.start])
            block = (block if len(rows) == block.n_rows else block.take_rows(rows))._replace(start=start)
            return [(block.rows, function(block))]

        for _, results in self._whole.map_blocks(run, **options):
            yield from results
