from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from oncoverse.core.colours import endless_palette
from oncoverse.core.errors import InputError
from oncoverse.core.options import listed
from oncoverse.core.plotting import label_rows, open_axes, say, stack_bars, with_sizes

from .._results import of_library, record_of
from .._slides import Slides
from ._canvas import Panel
from ._column_maps import map_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_BARS = 40


def composition(
    adata: Any,
    types: str | Sequence[str] | None = None,
    *,
    key: str = "composition",
    bars: bool | None = None,
    library: str | None = None,
    image: bool | str = True,
    library_key: str | None = None,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Map each cell type's share of RNA, or draw a stacked bar for each group.

    Parameters
    ----------
    adata, key
        What :func:`~oncoverse.spatial.tl.composition` wrote to, and its `key_added`.
    types
        The cell types to draw. By default all.
    bars
        Draw the groups, the 40 largest at most, in place of maps. By default, if the tool had a `groupby`.
    library, image
        The one slide to draw; and whether to draw the tissue image, or the name of the image to draw.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    ax
        Where to draw a single panel.

    Returns
    -------
    The Axes of a single panel, or else the Figure.
    """
    slides = Slides(adata, table_key, library_key)
    record = record_of(slides.adata, key, "tl.composition")
    if not ("groupby" in record["params"] if bars is None else bars):
        return map_columns(
            slides,
            key if key in slides.adata.obsm else key.removesuffix("_previous"),  # The record moved alone.
            "tl.composition",
            types,
            "Share of RNA",
            least_top=0.25,
            library=library,
            image=image,
            ax=ax,
        )
    groups = record["groups"]
    # The record outlives a subset, so it may hold other slides than the object does.
    stored = list(dict.fromkeys([*groups.slide, *slides.libraries.categories]))
    several = len(stored) > 1 if slides.library_key else groups.slide.nunique() > 1
    groups = of_library(groups, library, stored)
    known = list(record["markers"].cell_type.unique())
    names = known if types is None else listed(types)
    if not names or not set(names) <= set(known):
        raise InputError(f"types must be among {known}; got {names}.")
    return _bars(groups, names, slides, ax, names_slides=several)


def _bars(
    groups: pd.DataFrame, names: list[str], slides: Slides, ax: Axes | None, *, names_slides: bool
) -> Axes:
    rows = groups[groups.cell_type == names[0]].reset_index(drop=True)
    shown = rows.nlargest(MAX_BARS, "n_spots").sort_index()
    ax = open_axes(ax, 7, max(1.2 + 0.3 * len(shown), 0.5 + 0.25 * min(len(names), 16)))
    colours = dict(zip(names, endless_palette(), strict=False))
    shares = {name: groups.share[groups.cell_type == name].to_numpy()[shown.index] for name in names}
    stack_bars(ax, [(100 * shares[name], colours[name], name) for name in names])
    labels = [f"{row.slide}: " * names_slides + str(row.group) for row in shown.itertuples()]
    label_rows(ax, with_sizes(labels, shown.n_spots))
    ax.set(xlabel="RNA (%)", ylabel="Group (spots)")
    if len(shown) < len(rows):
        ax.set_title(f"The {MAX_BARS} largest of {len(rows):,} groups")
    if rows.empty:
        say(ax, "No spot is in a group")
    else:
        Panel(ax, next(iter(slides)), slides).legend(colours)
    return ax
