"""Ligand-receptor strengths across one boundary, and their tests."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from oncoverse.core.signatures import TARGET_SUM

from ._layout import Points
from ._signalling_kernels import Floats, count_reaching, tilt_to_level

# Strengths this close are tied. Expression is held as float32, so equal values can differ in the last bits.
TIE = 2e-6
# From this many spots on, the test between tiles has Student's tails. Chosen on simulated fields.
LONG_BOUNDARY, DEGREES_OF_FREEDOM = 500, 15
SIDES = np.arange(2)


@dataclass(frozen=True)
class Boundary:
    """The spots of both sides. `values` are counts per 10,000, `depth` is in molecules, `side` is 0 or 1.

    A test is given by its genes on side 0 and on side 1. Either may hold the ligand.
    """

    values: sparse.csc_array
    side: NDArray[np.int8]
    depth: Floats
    xy: Points

    @cached_property
    def sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.side, minlength=2)

    @cached_property
    def means(self) -> Floats:
        return self._sums(self.side, 2, self.values.data) / self.sizes[:, None]

    @cached_property
    def n_expressing(self) -> Floats:
        return self._sums(self.side, 2, None)

    @cached_property
    def _gene_of_value(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(self.values.shape[1]), np.diff(self.values.indptr))

    def _sums(self, group: NDArray[np.integer], n_groups: int, weights: Any) -> Floats:
        """Add a weight for each stored value into groups by genes."""
        cells = self._gene_of_value * n_groups + group[self.values.indices]
        return np.bincount(cells, weights, self.values.shape[1] * n_groups).reshape(-1, n_groups).T

    def _arrays(self, values: sparse.csc_array) -> tuple[Any, Any, Any, int, int]:
        rows, starts = (np.asarray(part, dtype=np.int32) for part in (values.indices, values.indptr))
        return values.data, rows, starts, len(self.side), int(self.sizes[0])

    def weakest(self, subunits: NDArray[np.intp]) -> NDArray[np.intp]:
        least = self.means[SIDES[:, None], subunits].argmin(axis=2)
        return np.take_along_axis(subunits, least[..., None], axis=2)[..., 0]

    def count_reaching(self, subunits: NDArray[np.intp], levels: Floats, seeds: NDArray[np.uint64]) -> Any:
        used, places = np.unique(subunits, return_inverse=True)
        counts = np.zeros(len(levels), dtype=np.int64)
        count_reaching(
            *self._arrays(self.values[:, used]), places.reshape(subunits.shape), levels, seeds, counts
        )
        return counts

    def tail_bound(self, genes: NDArray[np.intp], levels: Floats) -> Floats:
        """Bound from above the share of all permutations in which these two genes reach the level.

        A permutation is a toss of coins, given that side 0 gets its size k. So the share is at most
        exp(exponent) P_tilted(k) / P(k), and a sum of coins of variance v takes no value with a chance above
        exp(-v) I0(v). A complex is never stronger than one of its subunits, so the bound holds for it too.
        """
        exponents, variances = np.empty((2, len(levels)))
        tilt_to_level(*self._arrays(self.values), genes, levels, exponents, variances)
        n, sizes = len(self.side), self.sizes
        log_chance = special.gammaln(n + 1) + np.sum(sizes * np.log(sizes / n) - special.gammaln(sizes + 1))
        return np.maximum(np.exp(exponents - log_chance) * special.i0e(variances), np.finfo(float).tiny)

    def permutation_pvalues(
        self, subunits: NDArray[np.intp], strengths: Floats, seeds: NDArray[np.uint64]
    ) -> Any:
        """The bound moves only p-values at their floor, and never below the truth, so they stay valid."""
        levels = strengths * (1 - TIE)
        counts = self.count_reaching(subunits, levels, seeds)
        pvalues, unmatched = (counts + 1) / (len(seeds) + 1), counts == 0
        bound = self.tail_bound(self.weakest(subunits[unmatched]), levels[unmatched])
        pvalues[unmatched] = np.minimum(pvalues[unmatched], bound)
        return pvalues

    def depth_pvalues(self, genes: NDArray[np.intp]) -> Floats:
        """Do the genes have more molecules on their sides than the sides' depths give them? By Fisher's rule.

        Permutations take a shallow side's zeros for absence.
        """
        molecules = self._sums(
            self.side, 2, self.values.data * (self.depth / TARGET_SUM)[self.values.indices]
        )
        shares = np.bincount(self.side, self.depth, 2) / self.depth.sum()
        tails = special.betainc(molecules[SIDES, genes], molecules[1 - SIDES, genes] + 1, shares)
        return special.gammaincc(2, -np.log(np.maximum(tails, np.finfo(float).tiny)).sum(axis=1))

    def spatial_pvalues(self, genes: NDArray[np.intp]) -> Floats:
        """Does the excess hold along the boundary? Its variance is taken between tiles, not between spots."""
        n_halvings = max(round(np.log2(len(self.side)) / 2), 1)
        n_tiles = 2**n_halvings
        group = 2 * _tiles(self.xy, n_tiles) + self.side
        sums = self._sums(group, 2 * n_tiles, self.values.data).reshape(n_tiles, 2, -1)
        sizes = np.bincount(group, minlength=2 * n_tiles).reshape(n_tiles, 2, 1)
        errors = (sums - sizes * self.means) / self.sizes[:, None]
        # A side's excess over the mean of both is the difference between the sides, times the other's share.
        weights = self.sizes[::-1] * [1, -1]
        excess = ((self.means[0] - self.means[1])[genes] * weights).sum(axis=1)
        by_tile = ((errors[:, 0] - errors[:, 1])[:, genes] * weights).sum(axis=2)
        # Patches may be of any size, so tiles are merged down to four, and the largest variance counts.
        tilings = [2**halvings for halvings in range(min(n_halvings, 2), n_halvings + 1)]
        variances = [
            n * by_tile.reshape(n, n_tiles // n, -1).sum(axis=1).var(axis=0, ddof=1) for n in tilings
        ]
        z = excess / np.sqrt(np.maximum(np.max(variances, axis=0), 1e-24))
        # On short boundaries, heavy tails would cost real hits and prevent few false ones.
        return special.stdtr(DEGREES_OF_FREEDOM, -z) if len(self.side) >= LONG_BOUNDARY else special.ndtr(-z)


def _tiles(xy: Points, n_tiles: int) -> NDArray[np.intp]:
    """Halve the spots across their longer extent, again and again."""
    parts = [np.arange(len(xy))]
    while len(parts) < n_tiles:
        ordered = (
            part[np.argsort(xy[part, np.ptp(xy[part], axis=0).argmax()], kind="stable")] for part in parts
        )
        parts = [half for part in ordered for half in np.array_split(part, 2)]
    tiles = np.empty(len(xy), dtype=np.intp)
    tiles[np.concatenate(parts)] = np.repeat(np.arange(n_tiles), list(map(len, parts)))
    return tiles


def measure(
    boundary: Boundary,
    pairs: NDArray[np.intp],
    min_share: float,
    seeds: NDArray[np.uint64],
    as_published: bool,
) -> dict[str, NDArray[Any]]:
    """Test the pairs in both directions. `source` is the side of the ligand."""
    subunits = np.concatenate([pairs, pairs[:, ::-1]])
    needed = np.maximum(np.ceil(min_share * boundary.sizes - 1e-9), 1)
    # The family must not depend on the labels, so it holds every pair that some labelling would let through.
    tests = np.flatnonzero((boundary.n_expressing.sum(axis=0)[subunits].min(axis=2) >= needed).all(axis=1))
    subunits, (source, pair) = subunits[tests], np.divmod(tests, len(pairs))
    genes = boundary.weakest(subunits)
    means, across = boundary.means[SIDES, genes], boundary.means[1 - SIDES[:, None], subunits].min(axis=2)
    expressing = boundary.n_expressing[SIDES[:, None], subunits].min(axis=2)
    strengths, passes = means.mean(axis=1) * means.all(axis=1), (expressing >= needed).all(axis=1)

    pvalues = {name: np.ones(len(tests)) for name in ("permutation", "depth", "spatial")}
    if as_published:
        above = boundary.count_reaching(subunits[passes], strengths[passes] * (1 + TIE), seeds)
        pvalues = {"permutation": pvalues["permutation"]}
        pvalues["permutation"][passes] = above / len(seeds)
    elif passes.any():
        pvalues["permutation"][passes] = boundary.permutation_pvalues(
            subunits[passes], strengths[passes], seeds
        )
        pvalues["depth"][passes] = boundary.depth_pvalues(genes[passes])
        pvalues["spatial"][passes] = boundary.spatial_pvalues(genes[passes])

    columns = {"source": source, "pair": pair, "strength": strengths}
    for name, values in (("mean", means), ("across", across), ("share", expressing / boundary.sizes)):
        for partner, side in (("ligand", source), ("receptor", 1 - source)):
            columns[f"{partner}_{name}"] = values[np.arange(len(tests)), side].astype(np.float32)
    columns |= {"is_expressed": passes} | {f"pvalue_{name}": values for name, values in pvalues.items()}
    return columns | {"pvalue": np.max(list(pvalues.values()), axis=0)}


def no_tests(as_published: bool) -> dict[str, NDArray[Any]]:
    """The columns of `measure`, empty."""
    blank = Boundary(sparse.csc_array((2, 1), dtype=np.float32), SIDES.astype(np.int8), np.ones(2), np.eye(2))
    return measure(blank, np.zeros((0, 2, 1), dtype=np.intp), 0, np.zeros(1, dtype=np.uint64), as_published)
