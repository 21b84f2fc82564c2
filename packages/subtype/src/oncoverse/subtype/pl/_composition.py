from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.plotting import (
    check_drawable,
    label_columns,
    label_rows,
    open_axes,
    stack_bars,
    stored,
    with_sizes,
)

from .._colours import PALETTE, distinct_colours, label_colours
from ._common import FONT_SIZE, NO_VALUE, add_colour_bar, add_legend, name_lineages, of_lineage

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def composition(
    adata: AnnData,
    lineage: str | None = None,
    *,
    kind: Literal["bars", "heatmap"] | None = None,
    key: str = "composition",
    ax: Axes | None = None,
) -> Axes:
    """Draw what each sample is made of.

    Parameters
    ----------
    adata
        An object that :func:`~oncoverse.subtype.tl.composition` has run on.
    lineage
        Draw the labels of this lineage, as shares of it.
    kind
        `"bars"` stacks the lineages; or the labels, if there is only one lineage to draw. `"heatmap"` has a
        row for every label. By default bars, unless they would need more than 20 colours.
    key
        The tool's `key_added`.
    ax
        Where to draw. By default a new figure.

    Returns
    -------
    The Axes. Each sample gives the number of cells that its shares are of.
    """
    if kind not in (None, "bars", "heatmap"):
        raise InputError(f"kind={kind!r} is not known. Use 'bars' or 'heatmap'.")
    record = stored(adata, key, "lineages", "subtype.tl.composition")
    labels = of_lineage(record["labels"], lineage)
    labels = labels.assign(share=labels.share if lineage is None else labels.share_of_lineage)
    sizes = labels.groupby("sample", observed=True).n_cells.sum()
    check_drawable(sizes.sum(), len(sizes))
    samples, of_lineages = with_sizes(sizes.index, sizes), labels.lineage.nunique() > 1
    stacked = record["lineages"].rename(columns={"lineage": "label"}) if of_lineages else labels
    names = stacked.label.unique().tolist()
    unit = "Cells (%)" if lineage is None else f"{lineage} cells (%)".replace("$", r"\$")
    if kind == "heatmap" or (kind is None and len(names) > len(PALETTE)):
        return _heatmap(ax, labels, samples, unit)

    ax = open_axes(
        ax, 6 + 0.065 * max(map(len, names)), max(0.9 + 0.26 * len(sizes), 0.5 + 0.19 * len(names))
    )
    percents = 100 * stacked.share.fillna(0).to_numpy().reshape(len(sizes), -1).T
    colours = (label_colours if lineage is None else distinct_colours)(names)
    bars = stack_bars(ax, zip(percents, colours, names, strict=True), edgecolor="white", linewidth=0.3)
    label_rows(ax, samples, fontsize=FONT_SIZE + 1)
    ax.set_xlabel(unit)
    add_legend(ax, [layer[0] for layer in bars], names)
    return ax


def _heatmap(ax: Axes | None, table: pd.DataFrame, samples: list[str], unit: str) -> Axes:
    from matplotlib import colormaps
    from matplotlib.colors import PowerNorm

    percents = 100 * table.share.to_numpy().reshape(len(samples), -1).T
    rows = table.iloc[: len(percents)]
    check_drawable(table.n_cells.sum(), len(rows))
    width = 2.4 + 0.065 * max(map(len, rows.label)) + max(0.2 * len(samples), 1.5)
    ax = open_axes(ax, width, max(0.5 + 0.065 * max(map(len, samples)) + 0.16 * len(rows), 3))
    # On a linear scale only the largest few labels would show.
    ramp, norm = colormaps["Blues"].with_extremes(bad=NO_VALUE), PowerNorm(0.5, vmin=0)
    image = ax.imshow(percents, cmap=ramp, norm=norm, aspect="auto", interpolation="nearest")
    label_rows(ax, rows.label, fontsize=FONT_SIZE)
    label_columns(ax, samples, rotation=90, fontsize=FONT_SIZE)
    name_lineages(ax, rows.lineage)
    ax.spines[:].set_visible(False)
    ticks = np.array([0, 1, 5, 10, 20, 40, 60, 100])
    add_colour_bar(ax, image, unit, ticks=ticks[ticks <= np.nanmax(percents)])
    return ax
