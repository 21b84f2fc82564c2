from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oncoverse.core.plotting import check_drawable, label_columns, label_rows, open_axes, stored, with_sizes

from ._common import FONT_SIZE, add_colour_bar, add_legend, rule_between

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_FULL_DOT = 90


def marker_expression(adata: AnnData, *, key: str = "marker_expression", ax: Axes | None = None) -> Axes:
    """Draw a dot plot of markers: area is the share of cells that detect a gene, colour its relative mean.

    Parameters
    ----------
    adata
        An object that :func:`~oncoverse.subtype.tl.marker_expression` has run on.
    key
        The tool's `key_added`.
    ax
        Where to draw. By default a new figure.

    Returns
    -------
    The Axes. Rows give their numbers of cells. A box holds the markers listed under a row's own name; other
    lists are named above their genes.
    """
    from matplotlib.lines import Line2D
    from matplotlib.patches import Rectangle

    table = stored(adata, key, "table", "subtype.tl.marker_expression")["table"]
    labels, genes = table.drop_duplicates("label"), table.drop_duplicates("gene")
    check_drawable(labels.n_cells.sum(), len(labels))
    row_of = {label: row for row, label in enumerate(labels.label)}
    others = [name for name in genes.marker_of.unique() if name and name not in row_of]
    margin = 0.065 * max(map(len, row_of))
    height = 0.17 * len(labels) + 1.1 + 0.06 * max(map(len, others), default=0)
    ax = open_axes(ax, max(0.15 * len(genes), 1.8) + margin + 1.9, max(height, 3))
    y, x = np.divmod(np.arange(len(table)), len(genes))
    dots = ax.scatter(
        x,
        y,
        _FULL_DOT * table.share,
        table.relative,
        cmap="Reds",
        vmin=0,
        vmax=1,
        edgecolors="0.4",
        linewidths=0.3,
    )
    label_rows(ax, with_sizes(labels.label, labels.n_cells), fontsize=FONT_SIZE)
    label_columns(ax, genes.gene, rotation=90, fontsize=FONT_SIZE, style="italic")
    ax.set(xlim=(-0.6, len(genes) - 0.4), axisbelow=True)
    ax.grid(True, axis="y", color="0.93")
    starts = rule_between(ax, genes.marker_of, "x", color="0.88", linewidth=0.6, zorder=0)
    for start, stop in zip(starts, [*starts[1:], len(genes)], strict=True):
        if (name := genes.marker_of.iloc[start]) in row_of:
            ax.add_patch(
                Rectangle((start - 0.5, row_of[name] - 0.5), stop - start, 1, fill=False, linewidth=0.6)
            )
        elif name:
            above = ((start + stop - 1) / 2, 1.01)
            ax.annotate(
                name,
                above,
                xycoords=("data", "axes fraction"),
                rotation=90,
                ha="center",
                va="bottom",
                fontsize=FONT_SIZE,
                parse_math=False,
            )
    shares = (0.1, 0.5, 1)
    handles = [
        Line2D([], [], color="0.5", marker="o", linestyle="", markersize=(_FULL_DOT * s) ** 0.5, mew=0)
        for s in shares
    ]
    add_legend(ax, handles, (f"{share:.0%}" for share in shares), title="Detected in")
    add_colour_bar(ax, dots, "Mean, relative to the highest")
    return ax
