from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from oncoverse.core.colours import endless_palette
from oncoverse.core.errors import InputError
from oncoverse.core.plotting import MAX_GROUPS_DRAWN, label_rows, open_axes, say

from .._results import of_library, record_of
from .._spatialdata import table_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def moran(
    adata: Any,
    key: str = "moran",
    *,
    n_top: int = 20,
    library: str | None = None,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Rank the genes or columns of :func:`~oncoverse.spatial.tl.moran`, with a point for each slide.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    key
        The tool's `key_added`.
    n_top
        How many to draw, by their mean I over the slides. A slide where one is constant counts as 0.
    library
        The one slide to draw.
    table_key
        The table of a SpatialData.
    ax
        Where to draw.

    Returns
    -------
    The Axes. A hollow point has a q-value of 0.05 or more.
    """
    table = record_of(table_of(adata, table_key), key, "tl.moran")["moran"].astype({"key": str, "slide": str})
    if not (isinstance(n_top, Integral) and 0 < n_top <= MAX_GROUPS_DRAWN):
        raise InputError(f"n_top must be from 1 to {MAX_GROUPS_DRAWN}; got {n_top!r}.")
    table = of_library(table, library, table["slide"].unique()).dropna(subset="I")
    top = table.groupby("key")["I"].sum().nlargest(n_top).index
    ax = open_axes(ax, 5, 1.2 + 0.22 * max(len(top), 4))
    slides = table[table["key"].isin(top)].groupby("slide", sort=False)
    for (name, own), colour in zip(slides, endless_palette(), strict=False):
        fills = np.where(own["qvalue"] < 0.05, colour, "none").tolist()
        ax.scatter(own["I"], top.get_indexer(own["key"]), facecolors=fills, edgecolors=colour)
        ax.scatter([], [], color=colour, label=name)
    label_rows(ax, top)
    ax.axvline(0, color="0.6", linewidth=0.8)
    ax.grid(axis="y", color="0.92")
    ax.set(xlabel="Moran's I (hollow: q ≥ 0.05)", axisbelow=True)
    if len(slides) > 1:
        for text in ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5)).get_texts():
            text.set_parse_math(False)
    if top.empty:
        say(ax, "Nothing varies between neighbouring spots")
    return ax
