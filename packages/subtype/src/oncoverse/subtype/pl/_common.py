"""What the plots share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable

NO_VALUE = "#DDDDDD"
FONT_SIZE = 8


def of_lineage(table: pd.DataFrame, lineage: str | None) -> pd.DataFrame:
    """Keep the rows of one lineage, or all."""
    if lineage is None:
        return table
    if lineage not in (present := table.lineage.unique().tolist()):
        raise InputError(f"There is no lineage {lineage!r} to draw. Use one of {present}.")
    return table[table.lineage == lineage]


def of_map(record: dict[str, Any], lineage: str | None) -> dict[str, pd.DataFrame]:
    """The tables of one of `tl.similarity`'s maps; by default, that with the most cells."""
    maps = record["maps"]
    lineage = lineage or maps.lineage.iloc[maps.n_cells.argmax()]
    return {name: of_lineage(record[name], lineage) for name in ("maps", "labels", "pairs", "tree")}


def rule_between(ax: Axes, kinds: pd.Series, axis: str, **style: Any) -> NDArray[np.intp]:
    """Draw a line wherever the kind of row or column changes. Gives the place at which each run starts."""
    starts = np.flatnonzero(np.diff(pd.factorize(kinds)[0], prepend=-1))
    for start in starts[1:]:
        (ax.axhline if axis == "y" else ax.axvline)(start - 0.5, **style)
    return starts


def name_lineages(ax: Axes, lineages: pd.Series) -> None:
    """Divide the rows of a heatmap by lineage, and name each on the right."""
    if lineages.nunique() > 1:
        for start in rule_between(ax, lineages, "y", color="black", linewidth=0.8):
            style: dict[str, Any] = {
                "va": "center",
                "fontsize": FONT_SIZE,
                "color": "0.3",
                "parse_math": False,
            }
            ax.annotate(
                lineages.iloc[start], (1, start), (4, 0), ("axes fraction", "data"), "offset points", **style
            )


def write_in_cells(
    ax: Axes, image: ScalarMappable, values: NDArray, texts: Iterable[str], size: float
) -> None:
    """Write on a heatmap, in black or in white, whichever shows."""
    brightness = image.to_rgba(np.ma.masked_invalid(values))[..., :3] @ [0.3, 0.59, 0.11]
    for (row, column), text in zip(np.ndindex(values.shape), texts, strict=True):
        if text:
            colour = "white" if brightness[row, column] < 0.5 else "black"
            ax.text(column, row, text, ha="center", va="center", fontsize=size, color=colour, in_layout=False)


def add_colour_bar(ax: Axes, image: ScalarMappable, label: str, **options: Any) -> Any:
    """The bar stays about two inches long, however tall the plot is."""
    shrink = min(2 / ax.bbox.height * ax.figure.dpi, 1)
    bar = ax.figure.colorbar(image, ax=ax, shrink=shrink, aspect=14, anchor=(0, 1), pad=0.02, **options)
    bar.set_label(label, fontsize=FONT_SIZE + 1)
    bar.ax.tick_params(labelsize=FONT_SIZE)
    return bar


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[str], **options: Any) -> None:
    place: dict[str, Any] = {
        "loc": "upper left",
        "bbox_to_anchor": (1, 1),
        "alignment": "left",
        "frameon": False,
    }
    # matplotlib can hide a label that starts with an underscore, so the texts are set afterwards.
    legend = ax.legend(
        handles, ["-"] * len(handles), fontsize=FONT_SIZE, title_fontsize=FONT_SIZE + 1, **place | options
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
