from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oncoverse.core.expression import rna_of

from ..tl._cell_cycle import PHASE_COLOURS, PHASES
from ._common import label_groups, open_axes
from ._grouping import groups_to_draw, require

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
    require(adata, "obs", key, "cell_cycle")
    groups = groups_to_draw(adata, groupby)
    sizes = np.bincount(groups.codes)

    ax = open_axes(ax, 6, 1.4 + 0.35 * len(sizes))
    left = np.zeros(len(sizes))
    for phase in (1, 2, 0):  # The cycling phases start at the axis, where their sum is easy to read.
        share = 100 * np.bincount(groups.codes, (adata.obs[key] == PHASES[phase]).to_numpy(bool)) / sizes
        ax.barh(range(len(sizes)), share, left=left, color=PHASE_COLOURS[phase], label=PHASES[phase])
        left = left + share
    label_groups(ax, groups)
    ax.set(xlim=(0, 100), xlabel="Cells (%)")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0)
    return ax
