from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oncoverse.core.expression import rna_of
from oncoverse.core.plotting import groups_to_draw, label_groups, open_axes, require

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def stemness(
    adata: AnnData, groupby: str | None = None, *, key: str = "stemness", ax: Axes | None = None
) -> Axes:
    """Draw a box of stemness for each group, with whiskers from the 5th to the 95th percentile.

    Parameters
    ----------
    adata
        The object that :func:`~oncoverse.malignant.tl.stemness` annotated.
    groupby
        A column of `obs`.
    key
        The `key_added` given to `stemness`.
    ax
        The Axes to draw on. By default, those of a new figure.
    """
    adata = rna_of(adata)
    require(adata, "obs", key, "malignant.tl.stemness")
    groups = groups_to_draw(adata, groupby)
    by_group = adata.obs[key].groupby(groups.codes).quantile(np.array([0.05, 0.25, 0.5, 0.75, 0.95]))
    low, first, median, third, high = by_group.to_numpy().reshape(-1, 5).T
    rows = np.arange(len(median))

    ax = open_axes(ax, 6, 1.2 + 0.35 * len(rows))
    ax.use_sticky_edges = False
    ax.hlines(rows, low, high, color="0.3", linewidth=1, zorder=1)
    ax.barh(rows, third - first, 0.6, first, color="#56B4E9", zorder=2)
    ax.vlines(median, rows - 0.3, rows + 0.3, color="black", zorder=3)
    label_groups(ax, groups)
    ax.set_xlabel("Stemness (Spearman correlation with stem-cell weights)")
    return ax
