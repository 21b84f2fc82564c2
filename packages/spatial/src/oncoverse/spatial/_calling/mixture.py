"""The shipped model: a network that reads the share of a spot's RNA that comes from cancer cells."""

from functools import cache
from importlib.resources import as_file, files

import numpy as np
from numpy.typing import NDArray
from scipy import special

from oncoverse.core.errors import CoverageError
from oncoverse.core.expression import Expression
from oncoverse.core.modelfile import ModelFile
from oncoverse.core.rowwise import product

from .._gene_families import ANTIBODIES, in_families
from .architecture import forward
from .terms import Counts, Terms, row_totals

KIND = "spatial-regions"
MIN_GENES = 100  # The smallest panel in training.


class Mixture:
    def __init__(self, file: ModelFile) -> None:
        self.file, self.name = file, file.metadata["name"]
        self.genes: list[str] = file.arrays["genes"].tolist()
        self._projection = file.arrays["projection"].astype(np.float32)

    def _layer(self, name: str, values: NDArray[np.floating]) -> NDArray[np.float32]:
        return product(values, self.file.arrays[name]) + self.file.arrays[f"{name}_bias"]

    def locate(self, expression: Expression) -> NDArray[np.int32]:
        """Give the position of each of the model's genes in the data, or -1. Too few are refused."""
        positions = expression.genes.locate_symbols(self.genes)
        if (n_genes := np.sum(positions >= 0)) < MIN_GENES:
            raise CoverageError(
                f"Only {n_genes} of the model's {len(positions):,} genes are found, and a call needs "
                f"{MIN_GENES}. var_names start {expression.var_names[:3].tolist()}. Give the matrix before "
                "genes were filtered, with human or mouse symbols or Ensembl ids."
            )
        return positions

    def cancer_share(
        self, counts: Counts, expression: Expression, positions: NDArray[np.int32]
    ) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        """Give each spot's share of RNA from cancer cells, and its molecules of the model's genes."""
        share = self.file.arrays["share"] * (positions >= 0)
        found = Terms(counts, positions, share / share.sum())
        sums = np.concatenate([product(block, self._projection) for block in found])
        typical = found.blend @ (found.typical @ self._projection)
        coverage = np.full((len(sums), 1), share.sum())
        logits = forward(sums, typical, found.depth[:, None], coverage, self._layer, np)
        # The network does not read antibody genes, which vary too much. No solid tumour makes them.
        antibody = row_totals(counts, np.flatnonzero(in_families(expression, ANTIBODIES)))
        whole = (found.depth + 1) / share.sum()
        return special.softmax(logits, axis=1)[:, 0] * whole / (whole + antibody), found.depth


@cache
def default_mixture() -> Mixture:
    with as_file(files("oncoverse.spatial") / "data/regions.npz") as path:
        return Mixture(ModelFile.load(path, kind=KIND))
