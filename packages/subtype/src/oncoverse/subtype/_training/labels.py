"""Read the labels to learn, and account for each cell that is left out."""

from __future__ import annotations

import logging
import warnings
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.expression import Expression
from oncoverse.core.slots import MISSING, members, obs_groups

from .._names import UNKNOWN
from .._scope import builtin_lineages, lineages_among

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
MIN_CELLS, MAX_LABELS = 3, 200
LINEAGE_CELLS = 400  # Of each label, which is enough to find its lineages.
NO_LABEL, NO_EXPRESSION, TOO_FEW = "no label", "no expression", f"fewer than {MIN_CELLS} cells"


class Labels(NamedTuple):
    """Each cell's position in `names`, or -1 for a cell that is left out."""

    codes: NDArray[np.intp]
    names: list[str]

    @property
    def sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))

    def of_cells(self, cells: NDArray[np.bool_]) -> Labels:
        return Labels(np.where(cells, self.codes, -1), self.names)

    def only(self, is_kept: NDArray[np.bool_]) -> Labels:
        new_code = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1)
        return Labels(new_code[self.codes], [self.names[code] for code in np.flatnonzero(is_kept)])

    def learnable(self) -> Labels:
        return self.only(self.sizes >= MIN_CELLS)


def listed(names: list[str], sizes: NDArray[np.intp]) -> str:
    shown = ", ".join(f"{name!r} ({size:,})" for name, size in zip(names[:20], sizes, strict=False))
    return shown + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")


def read_labels(adata: AnnData, label_key: str) -> Labels:
    groups = obs_groups(adata, label_key, "label_key")
    if (
        adata.obs[label_key].dtype.kind == "f"
        and (np.nan_to_num(adata.obs[label_key].astype(float)) % 1).any()
    ):
        raise InputError(f"obs[{label_key!r}] holds fractions, not labels. Name a column of cell types.")
    if len(groups.categories) > MAX_LABELS:
        raise InputError(
            f"obs[{label_key!r}] has {len(groups.categories):,} labels, and the limit is {MAX_LABELS}. "
            "Name a column of cell types, or train a reference for each lineage."
        )
    return Labels(groups.codes.astype(np.intp), list(groups.categories))


def usable(labels: Labels, expression: Expression, n_jobs: int | None) -> tuple[Labels, pd.DataFrame]:
    """Give the labels that can be learnt, and a table of the cells that were left out."""
    names = np.array(labels.names, dtype=object)
    is_blank = np.array([name.strip() in ("", "nan", MISSING, UNKNOWN) for name in names])
    blocks = expression.map_blocks(lambda block: np.diff(block.indptr) > 0, n_jobs=n_jobs)
    expressing = labels.of_cells(np.concatenate([has_values for _, has_values in blocks]))
    sizes = expressing.sizes
    is_rare = ~is_blank & (sizes < MIN_CELLS)
    counts = {
        NO_LABEL: labels.sizes * is_blank,
        NO_EXPRESSION: (labels.sizes - sizes) * ~is_blank,
        TOO_FEW: sizes * is_rare,
    }
    rows = [(names[i], int(n[i]), reason) for reason, n in counts.items() for i in np.flatnonzero(n)]
    dropped = pd.DataFrame(rows, columns=["label", "n_cells", "reason"])

    kept, rare = expressing.only(~is_blank & ~is_rare), listed(list(names[is_rare]), sizes[is_rare])
    if len(kept.names) < 2 or counts[TOO_FEW].sum() > kept.sizes.sum():
        raise InputError(
            f"Training needs two or more labels with at least {MIN_CELLS} cells each, holding most of the "
            f"labelled cells. With enough: {listed(kept.names, kept.sizes) or 'none'}. With too few cells: "
            f"{rare or 'none'}. Without a label: {counts[NO_LABEL].sum():,} cells. Use a coarser column of "
            "labels, or add cells."
        )
    if is_rare.any():
        warnings.warn(
            f"Labels with too few cells (under {MIN_CELLS}) were left out, and the reference never gives "
            f"them: {rare}. To keep their cells, merge them into related labels.",
            OncoverseWarning,
            stacklevel=3,
        )
    for reason in (NO_LABEL, NO_EXPRESSION):
        if n_cells := counts[reason].sum():
            logger.warning("%d cells with %s were left out. See tables['dropped'].", n_cells, reason)
    return kept, dropped


def lineages_of(labels: Labels, expression: Expression, n_jobs: int | None) -> tuple[str, ...]:
    """Name the lineages that any label has, however rare. None, if the built-in reference cannot tell."""
    is_read = np.zeros(len(labels.codes), np.bool_)
    for cells in members(labels.codes, len(labels.names)):
        is_read[np.random.default_rng(0).permutation(cells)[:LINEAGE_CELLS]] = True
    if is_read.mean() < 0.5:  # Or copying the cells would cost more than it saves.
        expression, labels = expression.of_cells(is_read), Labels(labels.codes[is_read], labels.names)
    annotation = builtin_lineages(expression, n_jobs)
    return () if annotation is None else lineages_among(annotation, members(labels.codes, len(labels.names)))
