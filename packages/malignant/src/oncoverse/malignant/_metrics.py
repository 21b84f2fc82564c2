"""The seven metrics of scMalignantFinder's paper. One that the cells cannot define is NaN."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oncoverse.core.counts import ratio
from oncoverse.core.errors import InputError

METRICS = ("auroc", "accuracy", "balanced_accuracy", "sensitivity", "specificity", "ppv", "npv")
Floats = NDArray[np.float64]


def count_metrics(counts: NDArray) -> dict[str, Floats]:
    """The six metrics of calls, from `counts[..., labelled malignant, called malignant]`."""
    (tn, fp), (fn, tp) = np.moveaxis(counts, (-2, -1), (0, 1))
    sensitivity, specificity = ratio(tp, tp + fn), ratio(tn, tn + fp)
    return {
        "accuracy": ratio(tp + tn, tp + tn + fp + fn),
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": ratio(tp, tp + fp),
        "npv": ratio(tn, tn + fn),
    }


def score_counts(truth: NDArray[np.bool_], scores: NDArray) -> tuple[NDArray, NDArray[np.int64]]:
    """The distinct scores, ascending, and the normal (row 0) and malignant (row 1) cells at each."""
    distinct, level = np.unique(scores, return_inverse=True)
    return distinct, np.bincount(truth * len(distinct) + level, minlength=2 * len(distinct)).reshape(2, -1)


def auroc(counts: NDArray) -> float:
    """The chance that a malignant cell outscores a normal one, from `score_counts`. A tie counts half."""
    normal, malignant = counts
    return float(ratio(np.sum(malignant * (np.cumsum(normal) - normal / 2)), normal.sum() * malignant.sum()))


def seven_metrics(truth: ArrayLike, scores: ArrayLike, called: ArrayLike | None = None) -> dict[str, float]:
    """Score each of `METRICS`. By default a cell is `called` malignant at a score of 0.5 or more."""
    scores = np.asarray(scores, dtype=np.float64)
    truth, called = np.asarray(truth), np.asarray(scores >= 0.5 if called is None else called)
    if scores.ndim != 1 or not truth.shape == scores.shape == called.shape:
        raise InputError("The labels, scores and calls must each hold one value a cell.")
    if np.isnan(scores).any() or not (np.isin(truth, (0, 1)).all() and np.isin(called, (0, 1)).all()):
        raise InputError("Some cells have no score, or a label or call other than 0 and 1. Leave them out.")
    truth, called = truth.astype(bool), called.astype(bool)
    of_calls = count_metrics(np.bincount(2 * truth + called, minlength=4).reshape(2, 2))
    return {"auroc": auroc(score_counts(truth, scores)[1])} | {k: float(v) for k, v in of_calls.items()}
