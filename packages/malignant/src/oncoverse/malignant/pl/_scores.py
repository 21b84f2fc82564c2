from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oncoverse.core.plotting import label_groups, open_axes

from .._calls import COLOURS
from ._common import Result, add_legend

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_N_BINS = 40


def scores(
    adata: AnnData, groupby: str | None = None, *, key: str = "malignancy", ax: Axes | None = None
) -> Axes:
    """Draw a histogram of malignancy scores for each group, coloured by call.

    Each row is scaled to its own tallest bar. Cells without a score are not drawn.

    Parameters
    ----------
    adata
        The object that :func:`~oncoverse.malignant.tl.classify` annotated.
    groupby
        A column of `obs`. By default the `sample_key` given to `classify`, if any.
    key
        The `key_added` given to `classify`.
    ax
        The Axes to draw on. By default, those of a new figure.
    """
    result = Result(adata, key)
    groups = result.groups(groupby)
    n_groups = len(groups.categories)
    drawn = np.isfinite(result.scores) & (result.codes >= 0)
    bins = np.minimum(result.scores[drawn] * _N_BINS, _N_BINS - 1).astype(int)
    counts = np.zeros((len(COLOURS), n_groups, _N_BINS))
    np.add.at(counts, (result.codes[drawn], groups.codes[drawn], bins), 1)
    heights = 0.8 * counts / np.maximum(counts.sum(axis=0).max(axis=1, keepdims=True), 1)

    ax = open_axes(ax, 6, 1.4 + 0.45 * n_groups)
    edges = np.linspace(0, 1, _N_BINS + 1)
    for row in range(n_groups):
        floor = np.full(_N_BINS, row + 0.4)
        ax.axhline(row + 0.4, color="0.85", linewidth=0.6, zorder=0)
        for height, colour in zip(heights[:, row], COLOURS, strict=True):
            ax.stairs(floor - height, edges, baseline=floor, fill=True, color=colour, linewidth=0)
            floor = floor - height
    label_groups(ax, groups)
    ax.set(xlim=(0, 1), xlabel="Probability of malignancy")
    add_legend(ax)
    return ax
