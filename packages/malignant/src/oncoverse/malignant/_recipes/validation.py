"""How well a recipe calls the cells of samples, or data sets, that it never saw."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError, OncoverseWarning

from .._labels import UNLABELLED
from .._metrics import METRICS, seven_metrics
from .._models.base import Model
from .datasets import LabelledData, check_both_classes

Fit = Callable[[Sequence[LabelledData]], Model]
N_FOLDS = 5
MAX_UNITS = 5000


def validate(
    datasets: Sequence[LabelledData], fit: Fit, *, rng: np.random.Generator, n_jobs: int | None
) -> pd.DataFrame:
    """Run all of `fit` again for each fold, with the labels of that fold hidden, and score the hidden cells.

    Samples are held out if the data sets name them, and otherwise data sets. Samples of one name are one
    sample, whichever data sets hold them. The first row, `all`, pools the cells; then a row a held-out unit.
    """
    units, names = pd.factorize(
        np.concatenate(
            [
                np.full(len(data.labels), data.name, object)
                if data.samples is None
                else data.samples.astype(object)
                for data in datasets
            ]
        )
    )
    if len(names) > MAX_UNITS:
        raise InputError(
            f"There are {len(names):,} samples and the limit is {MAX_UNITS:,}. Check that sample_key names "
            "samples or patients, not cells."
        )
    labels = np.concatenate([data.labels for data in datasets])
    labelled = labels != UNLABELLED
    fold_of_unit = _deal(units[labelled], labels[labelled], len(names), rng)
    folds = np.where(labelled, fold_of_unit[units], -1)
    bounds = np.cumsum([len(data.labels) for data in datasets])[:-1]
    scores, failures = np.full(len(labels), np.nan), {}
    for fold in range(fold_of_unit.max() + 1):
        held = np.split(folds == fold, bounds)
        rest = [data.without(cells) for data, cells in zip(datasets, held, strict=True)]
        try:
            check_both_classes([data.labels for data in rest], "other cells")
            scores[folds == fold] = _held_out_scores(fit, rest, held, n_jobs)
        except InputError as error:
            failures[fold] = str(error).partition(". ")[0]

    note = f"Folds {list(failures)} could not be trained" if failures else ""
    pooled = _metrics(labels[labelled], scores[labelled])
    rows = [{"held_out": "all", "fold": -1} | pooled | {"note": note}]
    for unit in np.flatnonzero(fold_of_unit >= 0):
        fold, cells = fold_of_unit[unit], labelled & (units == unit)
        about = {"held_out": names[unit], "fold": fold}
        rows.append(about | _metrics(labels[cells], scores[cells]) | {"note": failures.get(fold, "")})
    if np.isnan(pooled["balanced_accuracy"]):
        warnings.warn(
            "The model is not validated: that takes two or more samples (name them with sample_key) or data "
            "sets, with both kinds of cell left when one is held out. See model.tables['validation'].",
            OncoverseWarning,
            stacklevel=3,
        )
    return pd.DataFrame(rows)


def _deal(
    units: NDArray[np.intp], labels: NDArray[np.int8], n_units: int, rng: np.random.Generator
) -> NDArray:
    """Deal the units out in order of their malignant share, so that each fold leaves both kinds behind."""
    sizes = np.bincount(units, minlength=n_units)
    shuffled = rng.permutation(np.flatnonzero(sizes))
    share = np.bincount(units, labels, n_units)[shuffled] / sizes[shuffled]
    folds = np.full(n_units, -1)
    folds[shuffled[np.argsort(share, kind="stable")]] = np.arange(len(shuffled)) % N_FOLDS
    return folds


def _held_out_scores(
    fit: Fit, rest: Sequence[LabelledData], held: Sequence[NDArray[np.bool_]], n_jobs: int | None
) -> NDArray[np.float32]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OncoverseWarning)  # They are about a model that nobody gets.
        model = fit(rest)
        return np.concatenate(
            [
                model.call(data.expression.of_cells(cells), n_jobs).scores
                for data, cells in zip(rest, held, strict=True)
                if cells.any()
            ]
        )


def _metrics(labels: NDArray[np.int8], scores: NDArray[np.float64]) -> dict:
    scored = ~np.isnan(scores)
    labels, scores = labels[scored], scores[scored]
    counts = {
        "n_malignant": np.sum(labels == 1),
        "n_normal": np.sum(labels == 0),
        "n_unscored": np.sum(~scored),
    }
    return counts | (
        seven_metrics(labels, scores, scores > 0.5) if len(scores) else dict.fromkeys(METRICS, np.nan)
    )
