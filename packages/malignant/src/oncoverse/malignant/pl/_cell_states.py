from __future__ import annotations

from typing import TYPE_CHECKING

from oncoverse.core.expression import rna_of
from oncoverse.core.plotting import groups_to_draw, label_columns, label_rows, open_axes, require, with_sizes

from ..tl._cell_states import COLLECTIONS

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def cell_states(
    adata: AnnData, groupby: str | None = None, *, key: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each state's mean score in each group, in standard deviations from its mean over all cells.

    Parameters
    ----------
    adata
        The object that :func:`~oncoverse.malignant.tl.cell_states` annotated.
    groupby
        A column of `obs`. Without one, bars count the cells that have each state as their top state.
    key
        The collection, or the `key_added` given to `cell_states`. By default `"cancersea"` if it has been
        scored, and otherwise `"gavish"`.
    ax
        The Axes to draw on. By default, those of a new figure.
    """
    adata = rna_of(adata)
    key = key or next((name for name in COLLECTIONS if name in adata.obsm), COLLECTIONS[0])
    require(adata, "obsm", key, "malignant.tl.cell_states")
    require(adata, "obs", f"{key}_top", "malignant.tl.cell_states")
    groups, scores = groups_to_draw(adata, groupby), adata.obsm[key]
    height = 0.22 * scores.shape[1]
    if groupby is None:
        counts = adata.obs[f"{key}_top"].value_counts()
        ax = open_axes(ax, 6.5, 1 + height)
        ax.barh(range(len(counts)), counts, color="#0072B2")
        label_rows(ax, counts.index)
        ax.set_xlabel("Cells with this top state")
        return ax

    means = ((scores.groupby(groups.codes).mean() - scores.mean()) / scores.std()).T
    limit = max(means.abs().max(axis=None), 1)  # Slight differences should look slight.
    ax = open_axes(ax, 4.5 + 0.35 * means.shape[1], 2 + height)
    drawn = ax.imshow(means, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    ax.set_yticks(range(len(means)), means.index, parse_math=False)
    label_columns(ax, with_sizes(groups.categories, groups.value_counts()))
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(drawn, ax=ax, label="Mean z-score", shrink=min(3 / height, 1))
    return ax
