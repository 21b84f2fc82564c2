"""Adapt the default model to a user's labels, by a penalised linear term added to its log-odds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.expression import Block
from oncoverse.core.model_tables import with_tables
from oncoverse.core.slots import naming

from .._labels import UNLABELLED
from .._metrics import seven_metrics
from .._models.architecture import tuning_scales
from .._models.network import Network, default_network
from .datasets import LabelledData, check_both_classes, describe
from .validation import validate

PENALTY, BIAS_PENALTY = 0.002, 0.1
MAX_CELLS_PER_CLASS = 5000  # Of one data set. A linear term learns little from more.


@dataclass(frozen=True)
class _Cells:
    """The cells of one data set that the fit may use, as the default model sees them."""

    default_log_odds: NDArray[np.float64]  # Of every cell, and not only those in `rows`.
    rows: NDArray[np.intp]
    scaled: sparse.csr_array
    level: NDArray[np.floating]
    average_cell: NDArray[np.floating]


def _read(network: Network, data: LabelledData, rng: np.random.Generator, n_jobs: int | None) -> _Cells:
    positions = network.locate(data.expression)
    with naming(data.name):
        network.check_coverage(positions, data.expression)
    evidence = network.evidence(data.expression, positions, n_jobs)
    is_used = np.zeros(len(data.labels), dtype=bool)
    for label in (0, 1):
        cells = np.flatnonzero((data.labels == label) & evidence.is_deep)
        is_used[rng.permutation(cells)[:MAX_CELLS_PER_CLASS]] = True
    scorer = network.scorer(positions >= 0)

    def logged_rows(block: Block) -> sparse.csr_array:
        return block.take_rows(np.flatnonzero(is_used[block.rows])).log1p().to_csr(len(positions))

    blocks = data.expression.map_blocks(logged_rows, genes=positions, total=scorer.total, n_jobs=n_jobs)
    logged = sparse.vstack([rows for _, rows in blocks], format="csr")
    scale, level = tuning_scales(logged.sum(axis=1), scorer.average_cell.sum())
    logged.data *= np.repeat(scale, np.diff(logged.indptr))
    log_odds = evidence.expression + evidence.copy_number
    return _Cells(log_odds, np.flatnonzero(is_used), logged, level, scorer.average_cell)


def _fit(network: Network, read: Sequence[_Cells], datasets: Sequence[LabelledData]) -> Network:
    from scipy import optimize, special

    labels = [data.labels[cells.rows] for cells, data in zip(read, datasets, strict=True)]
    check_both_classes(labels, "labelled cells that detect enough genes")
    # The classes count equally, and within one, a data set counts by the root of its size.
    sizes = np.array([[np.sum(part == label) for label in (0, 1)] for part in labels])
    shares = 0.5 / np.sqrt(sizes.clip(min=1)) / np.sqrt(sizes).sum(axis=0)
    # A gene that is measured in one class only would learn the data sets, and not the labels.
    is_measured = np.array([cells.average_cell > 0 for cells in read])
    is_free = is_measured[sizes[:, 0] > 0].any(axis=0) & is_measured[sizes[:, 1] > 0].any(axis=0)

    def loss(parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights, bias = parameters[:-1], parameters[-1]
        value = (PENALTY * np.sum(weights**2) + BIAS_PENALTY * bias**2) / 2
        slope = np.append(PENALTY * weights, BIAS_PENALTY * bias)
        for cells, label, share in zip(read, labels, shares, strict=True):
            term = cells.scaled @ weights - cells.level * np.sum(cells.average_cell * weights) + bias
            sign, weight = 2.0 * label - 1, np.where(label == UNLABELLED, 0, share[label])
            margin = sign * (cells.default_log_odds[cells.rows] + term)
            value -= np.sum(weight * special.log_expit(margin))
            pull = -sign * weight * special.expit(-margin)
            slope[:-1] += pull @ cells.scaled - np.sum(pull * cells.level) * cells.average_cell
            slope[-1] += pull.sum()
        return value, slope * np.append(is_free, True)

    found = optimize.minimize(loss, np.zeros(len(network.genes) + 1), jac=True, method="L-BFGS-B").x
    step = max(np.abs(found[:-1]).max(), 1e-12) / np.iinfo(np.int8).max
    arrays = dict(network.file.arrays)
    arrays["projection"] = np.column_stack(
        [arrays["projection"], np.round(found[:-1] / step).astype(np.int8)]
    )
    arrays["projection_step"] = np.append(arrays["projection_step"], np.float32(step))
    arrays["tuning_bias"] = found[-1:].astype(np.float32)
    metadata = {**network.file.metadata, "name": f"{network.name}, fine-tuned"}
    return Network(replace(network.file, arrays=arrays, metadata=metadata))


def _default_accuracy(read: Sequence[_Cells], datasets: Sequence[LabelledData]) -> pd.DataFrame:
    """What validation is to be compared with: the same cells, before tuning."""
    labels = np.concatenate([data.labels for data in datasets])
    log_odds = np.concatenate([cells.default_log_odds for cells in read])
    scored = (labels != UNLABELLED) & ~np.isnan(log_odds)
    return pd.DataFrame([seven_metrics(labels[scored], log_odds[scored], log_odds[scored] > 0)])


def fine_tune(datasets: Sequence[LabelledData], *, rng: np.random.Generator, n_jobs: int | None) -> Network:
    network = default_network()
    read = [_read(network, data, rng, n_jobs) for data in datasets]
    tuned = _fit(network, read, datasets)
    tables = {
        "validation": validate(datasets, lambda rest: _fit(network, read, rest), rng=rng, n_jobs=n_jobs),
        "before": _default_accuracy(read, datasets),
        "datasets": describe(datasets).assign(n_used=[len(cells.rows) for cells in read]),
    }
    return Network(with_tables(tuned.file, tables))
