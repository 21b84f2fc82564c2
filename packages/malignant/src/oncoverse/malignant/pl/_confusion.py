from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oncoverse.core.counts import ratio
from oncoverse.core.errors import InputError
from oncoverse.core.plotting import open_axes, stored

from .._calls import CALLS

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def confusion(
    adata: AnnData, group: str | None = None, *, key: str = "evaluation", ax: Axes | None = None
) -> Axes:
    """Draw calls against labels, as counts and as shares of each label's cells.

    Parameters
    ----------
    adata, key, ax
        As in :func:`roc`, for one result.
    group
        One of the groups or depth bins that were measured. By default all cells.

    Returns
    -------
    The Axes.
    """
    table = stored(adata, key, "confusion", "malignant.tl.evaluate")["confusion"]
    rows = table[table.by == "all"] if group is None else table[table.group == str(group)]
    if rows.empty:
        raise InputError(f"{group!r} was not measured. Use one of {list(table.group.unique()[:30])}.")
    counts = rows.n_cells.to_numpy()[: 2 * len(CALLS)].reshape(2, len(CALLS))
    shares = ratio(counts, counts.sum(axis=1, keepdims=True))
    ax = open_axes(ax, 4.6, 3)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        text = "no cells" if np.isnan(share) else f"{counts[row, column]:,}\n{share:.1%}"
        ax.text(column, row, text, ha="center", va="center", color="white" if share > 0.6 else "black")
    ax.set_xticks(range(len(CALLS)), CALLS)
    ax.set_yticks(range(2), CALLS[:2])
    ax.set(xlabel="Call", ylabel="Label")
    ax.set_title(rows.group.iloc[0], parse_math=False)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax
