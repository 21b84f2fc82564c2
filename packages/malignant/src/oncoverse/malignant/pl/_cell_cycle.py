from __future__ import annotations

from typing import TYPE_CHECKING

from oncoverse.core.expression import rna_of
from oncoverse.core.plotting import groups_to_draw, open_axes, require, stack_shares

from ..tl._cell_cycle import PHASE_COLOURS, PHASES

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def cell_cycle(
    adata: AnnData, groupby: str | None = None, *, key: str = "cell_cycle", ax: Axes | None = None
) -> Axes:
    """Draw the share of each group's cells that is in each phase.

    Parameters
    ----------
    adata
        The object that :func:`~oncoverse.malignant.tl.cell_cycle` annotated.
    groupby
        A column of `obs`.
    key
        The `key_added` given to `cell_cycle`.
    ax
        The Axes to draw on. By default, those of a new figure.
    """
    adata = rna_of(adata)
    require(adata, "obs", key, "malignant.tl.cell_cycle")
    groups = groups_to_draw(adata, groupby)
    ax = open_axes(ax, 6, 1.4 + 0.35 * len(groups.categories))
    # The cycling phases start at the axis, where their sum is easy to read.
    layers = [((adata.obs[key] == PHASES[i]).to_numpy(bool), PHASE_COLOURS[i], PHASES[i]) for i in (1, 2, 0)]
    stack_shares(ax, groups, layers)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0)
    return ax
