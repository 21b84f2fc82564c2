"""Tell cells and spots from bulk samples, by dropout: no two cells detect the same genes."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._input.endpoints import follow_up_columns
from .._input.genes import ENDPOINT_SYMBOLS
from .._input.profiles import UNSCALED_LAYER, is_turned, table_of
from .._input.samples import PATIENT_IDS, barcode_of, place_named, sample_names
from .._input.scale import MAX_LOGGED, Values, judge

logger = logging.getLogger("oncoverse")
MIN_ROWS = 50  # Fewer are never taken for cells unasked.
MIN_TO_TELL = 10
MIN_GENES = 100
SAMPLE_ROWS = 128
SAMPLE_COLUMNS = 3000
MAX_DETECTED = 12_000
MAX_OVERLAP = 0.8
MAX_OVERLAP_ON_SLIDE = 0.95
MIN_DISPERSION = 2
STEADY_RATE = 0.95
MAX_NATURAL_LOG = 13.8  # Of a million. Higher logs are to base 2.
MIN_SINGLETON_SHARE = 0.3
MIN_UNEVENNESS = 0.08
MOSTLY_DISTINCT = 0.6  # The cells of a rare type may be only a few for each patient.


def _matrices(data: Any, layer: str | None) -> Iterator[Any]:
    if isinstance(data, pd.DataFrame):
        yield (
            data.iloc[:: -(-len(data) // SAMPLE_ROWS)]
            .select_dtypes("number")
            .to_numpy(np.float32, na_value=np.nan)
        )
    elif layer is not None:
        yield data.layers.get(layer)
    else:
        # A choice of variable genes shows dropout less clearly than the whole.
        both = [data.X, None if data.raw is None else data.raw.X]
        yield from sorted((one for one in both if one is not None), key=lambda one: -one.shape[1])
        yield from (data.layers[name] for name in data.layers if name and UNSCALED_LAYER.search(name))


def _sample(matrix: Any) -> tuple[Values, int]:
    """Take evenly spaced rows and columns. Also give the step between the columns."""
    rows = slice(None, None, -(-matrix.shape[0] // SAMPLE_ROWS))
    step = -(-matrix.shape[1] // SAMPLE_COLUMNS)
    is_by_column = getattr(matrix, "format", "") == "csc"
    part = matrix[:, ::step][rows] if is_by_column else matrix[rows][:, ::step]
    part = part.compute() if hasattr(part, "compute") else part
    return np.asarray(part.toarray() if sparse.issparse(part) else part, np.float32), step


def _overlap(is_detected: NDArray[np.bool_]) -> float:
    """The share of its genes that a typical row has in common with the row most like it."""
    detected = is_detected.astype(np.float32)
    detected /= np.linalg.norm(detected, axis=1, keepdims=True)
    alike = detected @ detected.T
    # A copy of a row, as after resampling, says nothing, unless such copies are the rule.
    is_copy = alike > 0.9999
    if np.median(is_copy.sum(axis=1)) > 0.1 * len(alike) + 1:
        return 1.0
    return float(np.median(np.where(is_copy, 0, alike).max(axis=1)))


def _is_by_gene(is_detected: NDArray[np.bool_]) -> bool:
    """Dropout takes some genes far more often than others. Zeros written for missing values take any."""
    rates = is_detected.mean(axis=0)
    rates = rates[rates > 0]
    return bool(rates.var() > MIN_DISPERSION * rates.mean() * (1 - rates.mean()) / len(is_detected))


def _is_scarce(values: Values) -> bool:
    """Cells, unlike noisy bulk, have many genes of one molecule or differ much in how many they detect."""
    n_detected = (values > 0).sum(axis=1)
    n_least = (values == np.where(values > 0, values, np.inf).min(axis=1, keepdims=True)).sum(axis=1)
    is_uneven = n_detected.std() > MIN_UNEVENNESS * n_detected.mean()
    return bool(is_uneven or np.median(n_least / n_detected) > MIN_SINGLETON_SHARE)


def _steady_share(values: Values) -> float:
    """The share of expression in genes that nearly all rows detect. In bulk only weak genes come and go."""
    is_logged = values.max() <= MAX_LOGGED and (values != np.rint(values)).any()
    power = np.exp if values.max() <= MAX_NATURAL_LOG else np.exp2
    linear = power(values) - 1 if is_logged else values
    is_steady = (values > 0).mean(axis=0) > STEADY_RATE
    return float(np.median(linear[:, is_steady].sum(axis=1) / np.maximum(linear.sum(axis=1), 1e-30)))


def _has_dropout(values: Values, step: int, max_overlap: float) -> bool:
    values = values[:, np.isfinite(values).all(axis=0)]
    if values.shape[1] < MIN_GENES:
        return False
    # Scaling moves the zeros of each gene to its lowest value.
    above_floor = values - np.minimum(values.min(axis=0), 0)
    above_floor = above_floor[above_floor.any(axis=1)]
    is_detected = above_floor > 0
    return bool(
        len(is_detected) >= MIN_TO_TELL
        and np.median(is_detected.sum(axis=1)) * step < MAX_DETECTED
        and _overlap(is_detected) < max_overlap
        and _is_by_gene(is_detected)
        and _is_scarce(above_floor)
        and _steady_share(above_floor) < max_overlap
    )


def is_own(values: Any, share: float = 0.25) -> bool:
    """Cells may carry their patient's follow-up or name, but then many share each value."""
    return bool(pd.DataFrame(values).nunique().max() > share * len(values))


def _are_patients(table: pd.DataFrame, time_keys: Sequence[Any]) -> bool:
    """A shallow bulk library is as sparse as a cell, so only the columns and the names can tell."""
    clues = [table[key] for key in follow_up_columns(table, "time") if key not in ENDPOINT_SYMBOLS]
    if (place := place_named(table, PATIENT_IDS)) is not None:
        clues.append(table.iloc[:, place])
    if barcode_of(sample_names(table.iloc[:1])[0]):
        clues.append(pd.Series([one and one.patient for one in map(barcode_of, sample_names(table))]))
    has_times = any(is_own(table[key]) for key in time_keys if key in table)
    return has_times or any(is_own(clue, MOSTLY_DISTINCT) for clue in clues)


def holds_cells(data: Any, layer: str | None, scale: str | None, time_keys: Sequence[Any]) -> bool:
    """Whatever is in doubt is bulk."""
    table = table_of(data)
    if len(table) < MIN_TO_TELL or judge(np.empty((0, 0), np.float32), scale).scale != "levels":
        return False
    samples = []
    for matrix in _matrices(data, layer):
        if matrix is not None and matrix.shape[1] >= MIN_GENES and np.dtype(matrix.dtype).kind in "fiu":
            samples.append(_sample(matrix))
            if not (samples[-1][0] < 0).any():
                del samples[:-1]
                break
    if not samples:
        return False
    is_slide = table is not data and "spatial" in data.obsm
    if not _has_dropout(*samples[0], MAX_OVERLAP_ON_SLIDE if is_slide else MAX_OVERLAP):
        return False
    if _are_patients(table, time_keys) or is_turned(data):
        return False
    if len(table) < MIN_ROWS:
        logger.warning(
            "These %d rows are scored as bulk samples, but are as sparse as single cells. If they are cells "
            "or spots, pass reference='cells'.",
            len(table),
        )
    return len(table) >= MIN_ROWS
