from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oncoverse.core.plotting import check_drawable, label_columns, label_rows, open_axes, stored, with_sizes

from ._common import FONT_SIZE, NO_VALUE, add_colour_bar, name_lineages, of_lineage, write_in_cells

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

MAX_QVALUE = 0.05
MIN_CELLS = 5


def tissue_preference(
    adata: AnnData, lineage: str | None = None, *, key: str = "tissue_preference", ax: Axes | None = None
) -> Axes:
    """Draw Ro/e as a heatmap of labels by tissues, with colours on a log scale from 1/4 to 4.

    Parameters
    ----------
    adata
        An object that :func:`~oncoverse.subtype.tl.tissue_preference` has run on.
    lineage
        Draw only this lineage, if the tool was run `within_lineage`.
    key
        The tool's `key_added`.
    ax
        Where to draw. By default a new figure.

    Returns
    -------
    The Axes. A ratio is grey if under five cells are both seen and expected. An arrow marks q < 0.05 and
    points the way that the patients do, which may not be the way of the pooled cells.
    """
    from matplotlib import colormaps

    table = of_lineage(stored(adata, key, "table", "subtype.tl.tissue_preference")["table"], lineage)
    tissues = table.groupby("tissue", observed=True).n_cells.sum()
    rows, shape = table.iloc[:: len(tissues)], (-1, len(tissues))
    check_drawable(tissues.sum(), len(rows))
    is_enough = np.maximum(table.n_cells, table.expected) >= MIN_CELLS
    values = np.log2(table.ro_e.where(is_enough).clip(0.25, 4).to_numpy()).reshape(shape)
    arrows, note = np.full(len(table), ""), "Cells pooled; not tested across samples"
    if "qvalue" in table:
        arrows = np.where(table.qvalue < MAX_QVALUE, np.where(table.difference > 0, " ↑", " ↓"), "")
        unit = "No test was possible" if table.qvalue.isna().all() else f"↑↓ q < {MAX_QVALUE}"
        note = f"{unit} across samples or patients"

    width = 2.8 + 0.065 * max(map(len, rows.label)) + max(0.6 * len(tissues), 1.5)
    ax = open_axes(ax, width, max(1.6 + 0.19 * len(rows), 3))
    ramp = colormaps["RdBu_r"].with_extremes(bad=NO_VALUE)
    image = ax.imshow(values, cmap=ramp, vmin=-2, vmax=2, aspect="auto", interpolation="nearest")
    texts = ("" if np.isnan(r) else f"{r:.2f}{arrow}" for r, arrow in zip(table.ro_e, arrows, strict=True))
    write_in_cells(ax, image, values, texts, FONT_SIZE)
    label_rows(
        ax, with_sizes(rows.label, table.n_cells.to_numpy().reshape(shape).sum(axis=1)), fontsize=FONT_SIZE
    )
    label_columns(ax, with_sizes(tissues.index, tissues), fontsize=FONT_SIZE + 1)
    name_lineages(ax, rows.lineage)
    ax.spines[:].set_visible(False)
    ax.set_title(note + "\nGrey: too few cells" * int(not is_enough.all()), fontsize=FONT_SIZE)
    bar = add_colour_bar(ax, image, "Observed / expected (Ro/e)")
    bar.set_ticks(range(-2, 3), labels=["≤ 0.25", "0.5", "1", "2", "≥ 4"])
    return ax
