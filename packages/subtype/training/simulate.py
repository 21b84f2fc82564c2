"""Draw training cells from profiles and real cells, as other platforms and tumours might show them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from harmonise import IS_DIVERSE, LINEAGE, TREE, WITHIN, Floats, Profiles, training_rows
from numpy.typing import NDArray
from programmes import PROGRAMMES
from sources import OTHER_CELL_TYPE, Source, gene_spans

from oncoverse.core.compute import kernel

# How often each lineage is drawn, then other cell types. Subtypes share it by `COMMONNESS`, by default 1.
LINEAGE_MIX = (0.29, 0.08, 0.22, 0.08, 0.09, 0.15, 0.2)
COMMONNESS = {
    "CD4 T memory": 2.5, "CD4 T naive": 1.5, "Treg": 1.8, "CD4 T cytotoxic": 0.5, "CD4 Th17": 0.4,
    "CD8 T effector memory": 2.5, "CD8 T resident memory": 1.5, "CD8 T exhausted": 1.5, "CD8 T naive": 0.6,
    "CD8 MAIT": 0.3, "CD8 T proliferating": 0.2, "gamma-delta T cell": 0.2, "germinal centre B cell": 0.3,
    "memory B cell": 1.5, "plasma cell": 2, "cDC2": 1.5, "CD14 monocyte": 1.5, "C1QC macrophage": 1.5,
    "CXCL10 macrophage": 0.5, "proliferating macrophage": 0.2, "proliferating endothelial cell": 0.1,
    "alveolar fibroblast": 0.4, "melanocytic cell": 0.15,
}  # fmt: skip
CYCLING_FORMS = {
    "CD8 T cell": "CD8 T proliferating",
    "macrophage": "proliferating macrophage",
    "blood endothelial cell": "proliferating endothelial cell",
}
REAL_SHARE = 0.12
INVENTED_SHARE_OF_OTHERS = 0.7
EXCLUSIVE = 0.3
KEPT_MARKERS = (0.1, 1.8)
NOVEL = (0.5, 1)
PANEL_SHARE = 0.25
GENE_NOISE = 0.6
TREND_SPREADS = (0.35, 0.12)
ALIKE = 0.8
AMBIENT = 0.06
SIBLING_MIX = (-0.25, 0.25)
SHAPES = (0.25, 0.5, 1.0, 2.0, 4.0)  # Of the gamma noise from cell to cell.
MAX_REAL_CELLS = 2000
TABLE = 1 << 20


class Batch(NamedTuple):
    values: Floats
    measured: NDArray[np.bool_]
    nodes: NDArray[np.intp]
    is_real: NDArray[np.bool_]


@kernel
def _draw_counts(expected: Floats, uniform: Floats, normal: Floats, starts: NDArray) -> None:
    """Replace each expected count by a Poisson draw, reading random numbers from tables."""
    for row in range(len(expected)):
        rates, draws, deviates = expected[row], uniform[starts[row] :], normal[starts[row] :]
        for gene in range(len(rates)):
            rate, draw = rates[gene], draws[gene]
            if draw < 1 - rate:
                rates[gene] = 0
            elif rate > 12:
                rates[gene] = max(np.rint(rate + np.sqrt(rate) * deviates[gene]), 0)
            else:
                count, term = 0, np.exp(-rate)
                while draw > term and count < 40:
                    count += 1
                    draw -= term
                    term *= rate / count
                rates[gene] = count


def _log_uniform(rng: np.random.Generator, low: float, high: float, size: int | tuple[int, ...]) -> Floats:
    return np.exp(rng.uniform(np.log(low), np.log(high), size)).astype(np.float32)


def _invent_cell_types(profiles: Profiles, chance: NDArray, rng: np.random.Generator, n: int) -> Floats:
    """Make sisters of the known cell types: most of what sets a profile apart moves to other genes.

    From these the network learns that a lineage needs evidence for it, and is not just the nearest one.
    """
    lineage, invented = LINEAGE[profiles.nodes], []
    elsewhere = {own: np.quantile(profiles.levels[lineage != own], 0.95, axis=0) for own in set(lineage)}
    for own in rng.choice(len(lineage), n, p=chance):
        others = chance * (lineage != lineage[own])
        shared = profiles.levels[rng.choice(len(lineage), rng.integers(1, 5), p=others / others.sum())]
        levels = profiles.levels[own]
        excess = np.maximum(levels - shared.max(axis=0), 0)
        # Sisters keep the genes that are merely raised more often than those that are exclusive.
        sharing = np.minimum(elsewhere[lineage[own]] / (levels + 1e-6) / EXCLUSIVE, 1)
        kept = rng.uniform(*KEPT_MARKERS) * (0.15 + 0.85 * sharing)
        moved = excess * (rng.random(len(levels)) > kept)
        invented.append(
            levels - moved + rng.permutation(moved) * (rng.random(len(levels)) < rng.uniform(*NOVEL))
        )
    return np.array(invented, dtype=np.float32)


def _node_chances(nodes: NDArray[np.intp], weights: NDArray) -> NDArray[np.float64]:
    """Share each finest subtype's commonness among its rows and, less so, those of its ancestors."""
    chance = np.zeros(len(nodes))
    for leaf in np.setdiff1d(np.arange(len(WITHIN)), TREE.parents):
        share = weights * np.where(nodes == leaf, 1, 0.05 * WITHIN[leaf, nodes])
        if (nodes == leaf).any():
            chance += COMMONNESS.get([*TREE.names, ""][leaf], 1) * share / share.sum()
    totals = np.bincount(LINEAGE[nodes], chance, len(LINEAGE_MIX))
    chance *= (np.array(LINEAGE_MIX) / np.maximum(totals, 1e-12))[LINEAGE[nodes]]
    return chance / chance.sum()


class Simulator:
    def __init__(
        self, profiles: Profiles, sources: list[Source], usable: NDArray[np.bool_], rng: np.random.Generator
    ) -> None:
        self.rng, genes = rng, profiles.genes
        in_study = pd.Series(profiles.weights).groupby([profiles.studies, profiles.nodes]).transform("size")
        logs = np.log1p(profiles.levels)
        # A kind of epithelium with one profile, such as the liver's, must not drown among dozens from breast.
        look_alikes = np.sum(np.corrcoef(logs) > ALIKE, axis=1)
        crowding = np.where(IS_DIVERSE[profiles.nodes], look_alikes, in_study)
        chance = _node_chances(profiles.nodes, profiles.weights / np.sqrt(crowding))
        self.typical = (chance @ profiles.levels).astype(np.float32) + np.float32(0.01)
        self.relevance = np.sqrt(chance @ (logs - chance @ logs) ** 2).astype(np.float32) + np.float32(0.01)
        self.ambient = self._soups(profiles)

        invented = _invent_cell_types(profiles, chance, rng, 6000)
        is_other = profiles.nodes == OTHER_CELL_TYPE
        each_invented = INVENTED_SHARE_OF_OTHERS * chance[is_other].sum() / len(invented)
        chance = np.append(
            chance * np.where(is_other, 1 - INVENTED_SHARE_OF_OTHERS, 1), [each_invented] * len(invented)
        )
        nodes = np.append(profiles.nodes, [OTHER_CELL_TYPE] * len(invented))
        self.n_profiles = len(nodes)
        self.partners = self._partners(nodes, chance)

        cells = [self._real_cells(source, genes, usable) for source in sources if source.kind == "cells"]
        values, real_nodes, depth, real_chance = (
            np.concatenate([part[i] for part in cells]) for i in range(4)
        )
        self.levels = np.concatenate([profiles.levels, invented, values])
        self.nodes = np.append(nodes, real_nodes)
        self.depth = np.append(np.zeros(len(nodes)), depth)
        self.cumulative = np.cumsum(
            np.append(chance * (1 - REAL_SHARE), REAL_SHARE * real_chance / real_chance.sum())
        )
        self.source_masks = np.array([part[4] for part in cells])
        self.source = np.append(
            [-1] * len(nodes), np.repeat(range(len(cells)), [len(part[0]) for part in cells])
        )
        # Panels hold markers of many cell types.
        ranked = (np.sort(logs[rng.choice(len(logs), 150)], axis=0) for _ in range(30))
        marking = [levels[-3] - levels[75] + 0.02 for levels in ranked]
        self.masks = np.array([self._mask(marks) for marks in marking * 100])

        self.gains = self._platforms(profiles)
        self.programmes = np.array(
            [[levels.get(gene, 0) for gene in genes] for levels in PROGRAMMES.values()], np.float32
        )
        self.cycling_node = np.arange(len(WITHIN))
        for parent, form in CYCLING_FORMS.items():
            self.cycling_node[WITHIN[:, TREE.names.get_loc(parent)]] = TREE.names.get_loc(form)
        # Rows of noise are windows on long tables, since drawing it afresh would take most of the time.
        self.uniform, self.normal = rng.random(TABLE, np.float32), rng.standard_normal(TABLE, np.float32)
        bursts = [*(rng.gamma(shape, 1 / shape, TABLE) for shape in SHAPES), np.ones(TABLE)]
        self.bursts, self.biases, self.amplification = (
            np.lib.stride_tricks.sliding_window_view(np.asarray(table, np.float32), len(genes), axis=-1)
            for table in (
                bursts,
                np.exp(np.outer([0.5, 1, 1.5], GENE_NOISE * self.normal)),
                np.exp(self.normal),
            )
        )

    def _soups(self, profiles: Profiles) -> Floats:
        """Ambient RNA, each soup from a few of the cell types."""
        lineage = LINEAGE[profiles.nodes]
        chance = np.array([1, 1.5, 1.5, 0.5, 1.5, 5, 0.5])[lineage] / np.bincount(lineage)[lineage]
        parts = self.rng.choice(len(lineage), (1024, 4), p=chance / chance.sum())
        return np.einsum("sp,spg->sg", self.rng.dirichlet([0.7] * 4, 1024), profiles.levels[parts]).astype(
            np.float32
        )

    def _platforms(self, profiles: Profiles) -> Floats:
        """Each gene's gain on invented platforms: the sources' effects, and trends in length and level."""
        rng, shape = self.rng, (1024, len(profiles.source_effects))
        trends = np.log([gene_spans(profiles.genes), self.typical + 0.3])
        trends = (trends - trends.mean(axis=1, keepdims=True)) / trends.std(axis=1, keepdims=True)
        logs = (rng.normal(size=shape) * (rng.random(shape) < 0.2)) @ profiles.source_effects
        logs += rng.normal(scale=TREND_SPREADS, size=(len(logs), 2)) @ trends
        return np.exp(np.clip(logs, -2.5, 2.5)).astype(np.float32)

    def _partners(self, nodes: NDArray[np.intp], chance: NDArray) -> NDArray[np.intp]:
        """Near relatives of each profile, to blend with: real cells lie on a continuum."""
        kinship = WITHIN.astype(int) @ WITHIN.T
        partners = np.empty((len(nodes), 32), np.intp)
        for node in np.unique(nodes):
            odds = chance * (kinship[node, nodes] > 0) * 4.0 ** kinship[node, nodes]
            partners[nodes == node] = self.rng.choice(
                len(nodes), ((nodes == node).sum(), 32), p=odds / odds.sum()
            )
        return partners

    def _real_cells(self, source: Source, genes: pd.Index, usable: NDArray[np.bool_]) -> tuple[NDArray, ...]:
        values, measured = source.on(genes)
        kept = training_rows(source, usable) & (source.nodes != OTHER_CELL_TYPE) & values.any(axis=1)
        rows = self.rng.permutation(np.flatnonzero(kept))[:MAX_REAL_CELLS]
        values, nodes = values[rows], source.nodes[rows]
        share = self.typical[measured].sum()
        values *= share / values.sum(axis=1, keepdims=True)
        # About the depth of a whole transcriptome that would detect as many genes.
        depth = 1e4 / share * 3 * (values > 0).sum(axis=1)
        chance = np.where(IS_DIVERSE[nodes], 0.5, 1) / np.sqrt(np.bincount(nodes)[nodes])
        return values, nodes, depth, chance, measured

    def _mask(self, marking: Floats) -> NDArray[np.bool_]:
        """The genes that a file might have: all, the better expressed, the variable ones, or a panel."""
        rng, n_genes = self.rng, len(self.typical)
        if rng.random() < PANEL_SHARE:
            size, odds = _log_uniform(rng, 80, 900, 1)[0], marking ** rng.uniform(1.5, 3.5)
        elif (kind := rng.random()) < 0.55:
            size, odds = n_genes * rng.uniform(0.9, 1.03), np.ones(n_genes)
        elif kind < 0.8:
            size, odds = n_genes * rng.uniform(0.45, 0.95), self.typical ** rng.uniform(0, 2)
        elif kind < 0.9:
            size, odds = rng.uniform(900, 2200), (self.relevance / np.sqrt(np.log1p(self.typical))) ** 4
        else:
            return self.source_masks[rng.integers(len(self.source_masks))]
        return np.argsort(np.argsort(rng.exponential(size=n_genes) / odds)) < size

    def draw(self, n: int) -> Batch:
        rng = self.rng

        def starts() -> NDArray[np.intp]:
            return rng.integers(TABLE - len(self.typical), size=n)

        def pick(table: NDArray) -> NDArray:
            return table[rng.integers(len(table), size=n)]

        rows = np.minimum(np.searchsorted(self.cumulative, rng.random(n)), len(self.nodes) - 1)
        is_real, nodes = rows >= self.n_profiles, self.nodes[rows]
        levels = self.levels[rows]
        partners = np.where(is_real, rows, self.partners[rows % self.n_profiles, rng.integers(32, size=n)])
        blend = rng.uniform(*SIBLING_MIX, (n, 1)).astype(np.float32)
        levels = np.maximum(levels + blend * (self.levels[partners] - levels), 0.3 * levels)

        active = rng.random((n, len(self.programmes))) < [0.04, 0.25, 0.1, 0.05, 0.1, 0.25]
        active[:, 0] |= IS_DIVERSE[nodes] & (rng.random(n) < 0.15)
        strength = active * _log_uniform(rng, 0.1, 2, active.shape)
        strength[:, 0] = active[:, 0] * rng.uniform(0.5, 1.5, n)
        levels += strength.astype(np.float32) @ self.programmes
        nodes = np.where(active[:, 0], self.cycling_node[nodes], nodes)

        measured = pick(self.masks)
        own = self.source_masks[self.source[rows[is_real]]]
        both = measured[is_real] & own
        measured[is_real] = np.where(both.sum(axis=1, keepdims=True) < 80, own, both)
        is_panel = measured.sum(axis=1) < 900
        is_full_length = ~is_real & ~is_panel & (rng.random(n) < 0.2)
        shape = np.where(is_full_length, rng.integers(2, size=n), rng.integers(1, len(SHAPES), size=n))
        levels *= self.bursts[np.where(is_real, len(SHAPES), shape), starts()]
        soup = np.minimum(rng.exponential(AMBIENT, n) * np.where(is_real | is_full_length, 0.4, 1), 0.4)
        levels += soup.astype(np.float32)[:, None] * pick(self.ambient)
        levels *= pick(self.gains)
        levels *= self.biases[np.where(is_real, 0, rng.integers(3, size=n)), starts()]

        depth = np.where(is_full_length, _log_uniform(rng, 2e3, 4e4, n), _log_uniform(rng, 200, 12e3, n))
        depth *= np.where(is_panel, _log_uniform(rng, 1, 3, n), 1)
        depth = np.where(is_real, self.depth[rows] * _log_uniform(rng, 0.4, 4, n), depth)
        whole = np.where(is_real, self.typical.sum(), levels.sum(axis=1))
        levels *= (depth * self.typical.sum() / 1e4 / whole).astype(np.float32)[:, None]
        levels *= measured
        _draw_counts(levels, self.uniform, self.normal, starts())
        levels[is_full_length] *= self.amplification[starts()[is_full_length]]
        return Batch(levels, measured, nodes, is_real)
