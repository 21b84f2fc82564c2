"""Read what a tool made of each cell: `tl.classify`'s calls, or another tool's scores or calls."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.slots import earlier_params, obs_groups

from ._calls import MALIGNANT, NORMAL, UNCERTAIN
from ._labels import UNLABELLED, check_named, read_labels

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Outcomes:
    """Each cell's score, NaN if it has none, and its call, a position in `CALLS`."""

    scores: NDArray[np.float64]
    calls: NDArray[np.int8]


def read_outcomes(adata: AnnData, key: str, threshold: float | None) -> Outcomes:
    """`key` is a column of scores, or one of calls whose scores, if any, are in `<key>_score`."""
    if not isinstance(key, str) or key not in adata.obs:
        raise InputError(
            f"key={key!r} is not a column of obs. Run malignant.tl.classify first, or name the column that "
            "holds another tool's scores or calls."
        )
    score_key = key if _holds_numbers(adata, key) else f"{key}_score"
    has_scores = score_key in adata.obs and _holds_numbers(adata, score_key)
    scores = np.full(adata.n_obs, np.nan)
    if has_scores:
        scores = pd.Series(adata.obs[score_key]).to_numpy(dtype=np.float64, na_value=np.nan)
    if threshold is not None and not (has_scores and isinstance(threshold, Real) and np.isfinite(threshold)):
        raise InputError(f"threshold must be a number, and needs scores in obs[{score_key!r}].")
    if threshold is None and ((scores < 0) | (scores > 1)).any():
        raise InputError(
            f"obs[{score_key!r}] is not a probability, so 0.5 cannot divide it. Give threshold=, the score "
            "from which a cell is malignant."
        )
    if score_key == key or threshold is not None:
        said = np.where(np.isnan(scores), UNLABELLED, scores >= (0.5 if threshold is None else threshold))
    else:
        said = _read_calls(adata, key)
    calls = np.select([said == 1, said == 0], [MALIGNANT, NORMAL], UNCERTAIN).astype(np.int8)
    return Outcomes(scores, calls)


def _holds_numbers(adata: AnnData, key: str) -> bool:
    return adata.obs[key].dtype.kind in "fiu"


def _read_calls(adata: AnnData, key: str) -> NDArray[np.int8]:
    try:
        return read_labels(adata, key)
    except InputError:
        found = obs_groups(adata, key, "key").categories[:10].tolist()
        raise InputError(
            f"obs[{key!r}] holds {found}, which are neither scores nor calls. Convert it to numbers, or "
            "rename its values to 'malignant', 'normal' and 'uncertain'."
        ) from None


def read_truth(adata: AnnData, label_key: str, malignant_labels: Any, key: str) -> NDArray[np.int8]:
    """Read the labels that the calls in `key` are to be compared with."""
    if label_key == key:
        raise InputError(
            f"label_key and key are both {key!r}, so the calls would be compared with themselves."
        )
    labels = read_labels(adata, label_key, malignant_labels)
    if (labels == UNLABELLED).all():
        raise InputError(f"No cell has a label in obs[{label_key!r}].")
    check_named([adata], label_key, malignant_labels)
    return labels


def classified_samples(adata: AnnData, key: str) -> str | None:
    """The `sample_key` that `tl.classify` was given, if `obs` still has it."""
    sample_key = earlier_params(adata, key).get("sample_key")
    return sample_key if sample_key in adata.obs else None
