"""Find marker genes in the data, and score cells and markers as Garnett does."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oncoverse.core.errors import CoverageError, InputError
from oncoverse.core.expression import Block, Expression
from oncoverse.core.rowwise import bucket_sums

from .io._read_markers import read_markers

logger = logging.getLogger("oncoverse")
Markers = str | os.PathLike[str] | Mapping[str, Iterable[str]]


def resolve_markers(markers: Markers, expression: Expression, genes: list[str]) -> dict[str, list[str]]:
    """Give each set's measured markers under their names in `genes`, which names each gene's position."""
    if isinstance(markers, str | os.PathLike):
        markers = read_markers(markers)
    if not isinstance(markers, Mapping) or not markers:
        raise InputError("markers must be the path of a Garnett file, or a dict of gene lists by cell type.")
    sets = {}
    for name, members in markers.items():
        listed = (
            list(members) if isinstance(members, Iterable) and not isinstance(members, str) else [members]
        )
        if not listed or not all(isinstance(gene, str) for gene in listed):
            raise InputError(f"The markers of {name!r} must be a list of gene names; got {members!r}.")
        sets[str(name)] = listed

    names = list(dict.fromkeys(gene for members in sets.values() for gene in members))
    position = dict(zip(names, expression.genes.locate(names).tolist(), strict=True))
    found = {
        name: list(dict.fromkeys(genes[position[gene]] for gene in members if position[gene] >= 0))
        for name, members in sets.items()
    }
    if unmatched := [f"{name!r} ({', '.join(sets[name][:10])})" for name in sets if not found[name]]:
        raise CoverageError(
            f"The markers of {'; '.join(unmatched)} match no gene in the data, whose var_names start with "
            f"{list(expression.var_names[:3])}. Correct them, or leave those cell types out of the markers."
        )
    if missing := [gene for gene in names if position[gene] < 0]:
        logger.warning(
            "%d of %d markers are not in the data and were left out: %s.",
            *(len(missing), len(names), ", ".join(missing)),
        )
    return found


def marker_shares(logged: Block, marker_of_column: NDArray[np.int32], n_markers: int) -> NDArray:
    """Give each marker's share of each cell's total. Other genes have the number `n_markers`."""
    sums = bucket_sums(logged, marker_of_column, n_markers + 1)
    return sums[:, :-1] / np.maximum(sums.sum(axis=1, keepdims=True), np.float32(1e-30))


@dataclass(frozen=True)
class MarkerScorer:
    """Garnett's aggregate marker score, with what it takes from other cells fixed at training.

    `sets` is sets by markers. A share below a marker's `floor` counts as background.
    """

    sets: NDArray[np.bool_]
    idf: NDArray[np.float64]
    floor: NDArray[np.float64]

    @classmethod
    def fit(cls, shares: NDArray[np.float32], sets: NDArray[np.bool_]) -> Self:
        idf = np.log1p(len(shares) / np.maximum(np.count_nonzero(shares, axis=0), 1))
        return cls(sets, idf, 0.25 * np.quantile(shares, 0.95, axis=0).astype(np.float64))

    def _values(self, shares: NDArray[np.float32]) -> NDArray[np.float64]:
        return np.where(shares >= self.floor, shares * self.idf, 0)

    def scores(self, shares: NDArray[np.float32]) -> NDArray[np.float64]:
        """Give cells by sets."""
        values = self._values(shares)
        return np.column_stack([values[:, members].sum(axis=1) for members in self.sets])

    def weights(self, shares: NDArray[np.float32]) -> NDArray[np.float64]:
        """Give 1 + ln(1 + Garnett's marker score). A marker of several sets gets its highest.

        The score is the share of a set's cells that the marker nominates, over 0.01 plus the share of
        those that it alone makes ambiguous.
        """
        nominates = self._values(shares) > 0
        in_several = np.count_nonzero(self.scores(shares), axis=1) > 1
        best = np.zeros(len(self.idf))
        for members in self.sets:
            own = nominates[:, members]
            n_nominating, n_nominated = own.sum(axis=1), own.sum(axis=0)
            ambiguity = own[in_several & (n_nominating == 1)].sum(axis=0) / np.maximum(n_nominated, 1)
            score = n_nominated / max(int(np.count_nonzero(n_nominating)), 1) / (ambiguity + 0.01)
            best[members] = np.maximum(best[members], score)
        return 1 + np.log1p(best)
