from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._calls import COLOURS, MALIGNANT, NORMAL, UNCERTAIN
from ._common import Result, add_legend, label_groups, open_axes

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def composition(
    adata: AnnData, groupby: str | None = None, *, key: str = "malignancy", ax: Axes | None = None
) -> Axes:
    """Draw the share of each call in each group, as stacked bars.

    Parameters
    ----------
    adata, groupby, key, ax
        As in :func:`scores`.
    """
    result = Result(adata, key)
    groups = result.groups(groupby)
    sizes = np.bincount(groups.codes)
    ax = open_axes(ax, 6, 1.3 + 0.32 * len(sizes))
    left = np.zeros(len(sizes))
    for call in (MALIGNANT, UNCERTAIN, NORMAL):
        percent = 100 * np.bincount(groups.codes, result.codes == call) / sizes
        ax.barh(range(len(sizes)), percent, left=left, color=COLOURS[call])
        left = left + percent
    label_groups(ax, groups)
    ax.set(xlim=(0, 100), xlabel="Cells (%)")
    add_legend(ax)
    return ax
