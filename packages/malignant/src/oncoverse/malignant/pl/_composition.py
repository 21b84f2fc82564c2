from __future__ import annotations

from typing import TYPE_CHECKING

from oncoverse.core.plotting import open_axes, stack_shares

from .._calls import COLOURS, MALIGNANT, NORMAL, UNCERTAIN
from ._common import Result, add_legend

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
    ax = open_axes(ax, 6, 1.3 + 0.32 * len(groups.categories))
    stack_shares(
        ax, groups, [(result.codes == call, COLOURS[call], "") for call in (MALIGNANT, UNCERTAIN, NORMAL)]
    )
    add_legend(ax)
    return ax
