"""Turn few labelled cells and profiles into many: other depths, platforms, ambient RNA and gene panels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from studies import LabelledSet

from oncoverse.core.expression import Expression

DEPTH_RANGE = (250, 30_000)


@dataclass
class Examples:
    """Counts simulated from one file. `hard` marks the normal cells that resemble cancer."""

    study: str
    kind: str
    counts: sparse.csr_array
    is_measured: NDArray[np.bool_]
    malignant: NDArray[np.bool_]
    hard: NDArray[np.bool_]


def _log_uniform(rng: np.random.Generator, low: float, high: float, size: tuple[int, ...] = ()) -> NDArray:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def _as_counts(values: NDArray) -> NDArray:
    """Read full-length data as molecules, one molecule being a cell's faint genes."""
    unit = np.array([np.quantile(row[row > 0], 0.1) for row in values])
    return np.ceil(values / unit[:, None] - 0.01)


def simulate(labelled: LabelledSet, genes: list[str], rng: np.random.Generator) -> Examples:
    """Thin real cells, or draw cells from profiles, each with its own depth and gene capture."""
    expression = Expression(labelled.adata, scale=labelled.scale)
    positions = expression.genes.locate_symbols(genes)
    values = expression.to_csr(positions).toarray()
    shares = values / np.maximum(values.sum(axis=1, keepdims=True), 1e-9)
    obs = labelled.adata.obs
    malignant = obs.malignant.to_numpy(bool)
    hard = (
        obs.epithelial.to_numpy(bool) | (labelled.kind == "bulk") | (obs.cell_type == "myoblast").to_numpy()
    )

    size = {"cells": np.clip(3 * len(obs), 900, 4500), "profiles": 7000, "bulk": min(30 * len(obs), 3000)}
    n = int(size[labelled.kind])
    weight = (1.0 + (malignant | hard)) * values.any(axis=1)
    drawn = rng.choice(len(obs), n, p=weight / weight.sum())
    depth = _log_uniform(rng, *DEPTH_RANGE, (n, 1)) * np.mean(positions >= 0) ** 0.8
    capture = np.exp(rng.normal(size=(64, len(genes))) * rng.uniform(0, 0.8, (64, 1)))[
        rng.integers(64, size=n)
    ]
    soups = np.array([shares[rng.choice(len(obs), 8)].mean(axis=0) for _ in range(50)])
    ambient = soups[rng.integers(50, size=n)] * rng.uniform(0, 0.15, (n, 1)) * (rng.random((n, 1)) < 0.5)

    if labelled.kind == "cells":
        is_umi = labelled.scale == "counts" and np.median(values.sum(axis=1)) < 1e5
        whole = values[drawn] if is_umi else _as_counts(values[drawn])
        kept = np.minimum(depth * capture / whole.sum(axis=1, keepdims=True), 1)
        kept[rng.random(n) < 0.25] = 1
        counts = rng.binomial(whole.astype(np.int64), kept)
        counts += rng.poisson(ambient * np.minimum(counts.sum(axis=1, keepdims=True), 5000))
    else:
        rates = shares[drawn]
        if labelled.kind == "profiles" and malignant.any():
            # Blends of two malignant states stand in for tumours that were not sampled.
            blend = rng.beta(0.3, 1.5, (n, 1)) * malignant[drawn, None]
            rates = rates + blend * (shares[rng.choice(np.flatnonzero(malignant), n)] - rates)
        burstiness = rng.uniform(0.7, 4, (n, 1))
        rates = (rates * rng.gamma(burstiness, 1 / burstiness, rates.shape) + ambient) * capture
        counts = rng.poisson(rates / rates.sum(axis=1, keepdims=True) * depth)
    usable = np.count_nonzero(counts, axis=1) >= 8
    rows = sparse.csr_array(counts[usable], dtype=np.float32)
    return Examples(
        labelled.study, labelled.kind, rows, positions >= 0, malignant[drawn[usable]], hard[drawn[usable]]
    )


def draw_panel(spread: NDArray, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Draw which genes a data set measures: all, most, a random few, the variable ones, or a marker panel."""
    kind = rng.choice(5, p=[0.25, 0.2, 0.15, 0.2, 0.2])
    if kind < 2:
        return rng.random(len(spread)) < (rng.uniform(0.6, 1) if kind else 1)
    sizes, preference = (((300, 5000), (0, 0)), ((700, 4000), (1, 3)), ((100, 700), (2, 4)))[kind - 2]
    priority = rng.uniform(*preference) * np.log(spread + 0.05) + rng.gumbel(size=len(spread))
    return priority >= np.sort(priority)[-int(_log_uniform(rng, *sizes))]


def scramble_markers(counts: NDArray, markers: NDArray[np.integer], rng: np.random.Generator) -> None:
    """Switch random markers on and off in one cell, as in a tissue that training lacks."""
    on, off = rng.choice(markers, (2, rng.integers(20, 400)))
    detected = counts[counts > 0]
    if len(detected):
        counts[on] = rng.choice(detected, len(on)) * (rng.random(len(on)) < 3 * len(detected) / len(counts))
        counts[off] = 0
