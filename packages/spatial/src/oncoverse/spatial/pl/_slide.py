from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Scale
from oncoverse.core.plotting import say
from oncoverse.core.values import find_columns, read_values

from .._slides import Slides
from ._canvas import MAX_PANELS, PALETTE, drawn, panel_sets, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def slide(
    adata: Any,
    color: str | Sequence[str] | None = None,
    *,
    cmap: Any = "viridis",
    vmin: float | None = None,
    vmax: float | None = None,
    size: float = 1.0,
    alpha: float = 1.0,
    library: str | None = None,
    image: bool | str = True,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Map columns or genes on each slide, over its image. Slides share their colour scales.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    color
        One or several of: a column of `obs`, a column of a table in `obsm`, such a table's name, or a gene,
        drawn as log1p of counts per 10,000. Without it, the spots are drawn plain.
    cmap, vmin, vmax
        The colour scale of numbers. Categories take their colours from `uns[f"{color}_colors"]`, if there.
    size, alpha
        The spots' diameter, as a multiple of the true one, and their opacity.
    library, image
        The one slide to draw; and whether to draw the tissue image, or the name of the image to draw.
    layer, use_raw, scale
        Where expression is, and its scale. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    ax
        Where to draw a single map.

    Returns
    -------
    The Axes of a single map, or else the Figure.
    """
    slides = Slides(adata, table_key, library_key)
    if not (size > 0 and 0 <= alpha <= 1) or (vmin is not None and vmax is not None and vmin > vmax):
        raise InputError("size must be positive, alpha from 0 to 1, and vmin at most vmax.")
    if color is None:
        plain = panels(slides, library=library, image=image, ax=ax)
        for panel in plain:
            panel.spots(size=size, missing=(PALETTE[0], alpha))
        return drawn(plain)
    columns = find_columns(slides.adata, color)
    if len(columns) > MAX_PANELS:
        raise InputError(f"color names {len(columns):,} values, and a figure holds {MAX_PANELS}. Give fewer.")
    genes = [name for name, column in columns.items() if column is None]
    if genes:
        expression = read_values(slides.adata, genes, layer=layer, use_raw=use_raw, scale=scale)
        columns |= {gene: expression[gene] for gene in genes}
    sets = panel_sets(slides, columns, library=library, image=image, ax=ax)
    for (name, column), own in zip(columns.items(), sets, strict=True):
        values = column if isinstance(column, pd.Series) else column.to_series()
        values = values.convert_dtypes() if values.dtype == object else values
        label = "log1p of counts per 10,000" if name in genes else None
        for panel in own:
            panel.spots(values, label=label, cmap=cmap, vmin=vmin, vmax=vmax, size=size, alpha=alpha)
            if values.iloc[panel.slide.rows].isna().all():
                say(panel.ax, f"No spot has a value of {name}")
    return drawn(panel for own in sets for panel in own)
