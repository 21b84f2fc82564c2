from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from oncoverse.core.errors import InputError
from oncoverse.core.plotting import open_axes, stored

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_COLOURS = ("#000000", "#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7", "#56B4E9")  # Okabe and Ito's.


def roc(adata: AnnData, *, key: str | Sequence[str] = "evaluation", ax: Axes | None = None) -> Axes:
    """Draw the ROC curve of all cells, and of each group that has both classes.

    Parameters
    ----------
    adata
        An object that `tl.evaluate` has run on.
    key
        Its `key_added`. Give a list of up to seven to compare tools, on all cells.
    ax
        Where to draw. By default a new figure.

    Returns
    -------
    The Axes. The legend gives each AUROC, with its 95% interval where there are samples.
    """
    keys = [key] if isinstance(key, str) else list(key)
    if not 1 <= len(keys) <= len(_COLOURS):
        raise InputError(f"key must name 1 to {len(_COLOURS)} results; got {len(keys)}.")
    records = [stored(adata, name, "roc", "malignant.tl.evaluate") for name in keys]
    if any(record["roc"].empty for record in records):
        raise InputError("A ROC curve needs scores, and both malignant and normal cells. Use pl.confusion.")
    ax = open_axes(ax, 7.2, 4)
    ax.plot([0, 1], [0, 1], color="#999999", linestyle=":", linewidth=1)
    legend = {}
    for record, colour in zip(records, _COLOURS, strict=False):
        line, area = _draw(ax, record, "all", "all cells", color=colour, linewidth=2, zorder=3)
        legend[line] = f"{record['params']['key'] if len(keys) > 1 else 'all cells'}: {area}"
    curves = records[0]["roc"]
    groups = curves.group[curves.by == "group"].unique() if len(keys) == 1 else []
    is_many = len(groups) >= len(_COLOURS)
    for place, group in enumerate(groups, start=1):
        line, area = _draw(
            ax, records[0], "group", group, color="#BBBBBB" if is_many else _COLOURS[place], linewidth=1
        )
        if not is_many or place == 1:
            legend[line] = f"each of {len(groups)} groups" if is_many else f"{group}: {area}"
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), xlabel="1 - specificity", ylabel="Sensitivity")
    if len(records) == 1:
        ax.set_title(records[0]["params"].get("model", ""), fontsize="medium", parse_math=False)
    box = ax.legend(
        legend,
        legend.values(),
        title="AUROC",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        alignment="left",
    )
    for text in box.get_texts():
        text.set_parse_math(False)
    return ax


def _draw(ax: Axes, record: dict[str, Any], by: str, group: str, **style: Any) -> tuple[Line2D, str]:
    curve, ends = (
        table[(table.by == by) & (table.group == group)] for table in (record["roc"], record["intervals"])
    )
    value, low, high = ends.loc[ends.metric == "auroc", ["value", "low", "high"]].iloc[0]
    interval = "" if np.isnan(low) else f" ({low:.2f} to {high:.2f})"
    return ax.plot(curve.fpr, curve.tpr, **style)[0], f"{value:.3f}{interval}"
