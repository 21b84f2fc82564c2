"""Cross-validate a way of training: everything is fitted again in each fold."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.counts import ratio
from oncoverse.core.errors import InputError
from oncoverse.core.expression import Expression
from oncoverse.core.slots import MISSING

from .._names import UNKNOWN
from .._references.base import Query, Reference
from .folds import grouped_folds, stratified_folds
from .labels import MIN_CELLS, Labels

DEFAULT_FOLDS, MAX_FOLDS = 5, 100


def assign_folds(
    labels: Labels, n_folds: int | None, samples: pd.Categorical | None, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Give each labelled cell's fold, and -1 for the others."""
    cells = labels.codes >= 0
    most = min(MAX_FOLDS, int(cells.sum()))
    if samples is not None:
        samples = samples[cells].remove_unused_categories()
        if MISSING in samples.categories or len(samples.categories) < 2:
            raise InputError(
                "To hold out samples, every labelled cell needs one, and there must be two or more; "
                f"sample_key has {list(samples.categories[:10])}. To hold out cells, give folds=5 instead."
            )
        most = min(most, len(samples.categories))
    n_folds = min(DEFAULT_FOLDS, most) if n_folds is None else n_folds
    if not isinstance(n_folds, Integral) or not 2 <= n_folds <= most:
        raise InputError(f"folds must be a whole number from 2 to {most} for these data; got {n_folds!r}.")
    folds = np.full(len(cells), -1)
    if samples is None:
        folds[cells] = stratified_folds(labels.codes[cells], n_folds, rng)
    else:
        folds[cells] = grouped_folds(samples.codes, n_folds)
    return folds


def _by_label(confusion: NDArray[np.intp]) -> dict[str, NDArray]:
    """Read labels by calls, whose last column is unknown. A share of no cells is NaN."""
    right, labelled, called = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)[:-1]
    return {
        "n_cells": labelled,
        "precision": ratio(right, called),
        "recall": ratio(right, labelled),
        "f1": ratio(2 * right, labelled + called),
    }


def summarise(confusion: NDArray[np.intp]) -> dict[str, float]:
    """Give accuracy, Cohen's kappa, and the mean F1 of the labels that have cells. Unknown is wrong."""
    n_cells, by_label = int(confusion.sum()), _by_label(confusion)
    accuracy = np.trace(confusion) / n_cells
    chance = by_label["n_cells"] @ confusion.sum(axis=0)[:-1] / n_cells**2
    return {
        "n_cells": n_cells,
        "accuracy": accuracy,
        "kappa": (accuracy - chance) / (1 - chance) if chance < 1 else np.nan,
        "macro_f1": by_label["f1"][by_label["n_cells"] > 0].mean(),
        "unknown": confusion[:, -1].sum() / n_cells,
    }


def cross_validate(
    fit: Callable[[Labels], Reference],
    expression: Expression,
    labels: Labels,
    folds: NDArray[np.intp],
    samples: pd.Categorical | None,
    n_jobs: int | None,
) -> dict[str, pd.DataFrame]:
    calls = pd.Index([*labels.names, UNKNOWN])
    confusions = np.zeros((folds.max() + 1, len(labels.names), len(calls)), np.intp)
    rows: list[dict[str, Any]] = []
    for fold, confusion in enumerate(confusions):
        is_held = folds == fold
        held_out = "cells" if samples is None else ", ".join(samples[is_held].unique())
        training = labels.of_cells(~is_held).learnable()
        if len(training.names) < 2:
            raise InputError(
                f"Without fold {fold + 1} ({held_out}), fewer than two labels have {MIN_CELLS} cells, so it "
                "cannot be validated. Add cells or samples, or leave out folds and sample_key."
            )
        called = fit(training).predict(Query(expression.of_cells(is_held), n_jobs=n_jobs)).labels
        np.add.at(confusion, (labels.codes[is_held], calls.get_indexer(called.categories)[called.codes]), 1)
        # Such as a label that only one sample has: its cells are wrong whatever the method.
        unlearnt = int(confusion[~np.isin(labels.names, training.names)].sum())
        rows.append(
            {"fold": str(fold + 1), "held_out": held_out, **summarise(confusion), "n_unlearnt": unlearnt}
        )
    pooled = confusions.sum(axis=0)
    first = {"fold": "pooled", "held_out": "cells" if samples is None else "samples", **summarise(pooled)}
    first["n_unlearnt"] = sum(row["n_unlearnt"] for row in rows)
    pairs = pd.MultiIndex.from_product([labels.names, calls], names=["label", "called"])
    return {
        "validation": pd.DataFrame([first, *rows]),
        "labels": pd.DataFrame({"label": labels.names} | _by_label(pooled)),
        "confusion": pairs.to_frame(index=False).assign(n_cells=pooled.ravel()),
    }
