"""Draw the samples behind a target's two correlations."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.plotting import plain_legend, point_size

from .._cohorts import gene_names
from .._reports.tables import check_result, p_text
from .._reports.targets import Targets
from ._frames import chosen, colours_of, panels
from ._targets import TITLES, Side

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LEGEND = 10


def target_scatter(
    result: Targets, gene: str | None = None, *, side: Side | None = None, ax: Axes | None = None
) -> Axes | Figure:
    """Draw one gene's expression in tumours, and its effect in cell lines, against the score.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.targets`.
    gene
        A gene with both correlations. By default the first of `result.genes`.
    side
        `"expression"` for the tumours or `"dependency"` for the cell lines. By default both.
    ax
        Where to draw one side.

    Returns
    -------
    Axes for one side, and a Figure for both. Several cohorts are each drawn as z-scores of their own.
    """
    check_result(result, Targets, "tl.targets")
    name = result.genes.gene.iloc[0] if gene is None else gene_names([gene])[0]
    if name not in result.expression or name not in result.gene_effect:
        raise InputError(f"{gene!r} does not have both correlations. Choose a gene of result.genes that has.")
    row = result.genes[result.genes.gene == name].iloc[0]

    def draw(ax: Axes, side: str) -> None:
        values = (result.expression if side == "expression" else result.gene_effect)[name].dropna()
        points = values.rename("value").reset_index()
        colours, labels = colours_of(points.source), ["Score", TITLES[side].split(" in ")[0]]
        if len(colours) > 1:  # Platforms share no scale.
            within = points.groupby("source")[["score", "value"]]
            points[["score", "value"]] = within.transform(
                lambda column: (column - column.mean()) / column.std()
            )
            labels = [f"{label} (z-score in its cohort)" for label in labels]
        style = {"s": min(point_size(len(points) + 1), 12), "linewidths": 0, "alpha": 0.7}
        dots = [
            ax.scatter(rows.score, rows.value, color=colours[str(source)], **style)  # type: ignore[arg-type]
            for source, rows in points.groupby("source", sort=False)
        ]
        ax.set(xlabel=labels[0], ylabel=labels[1])
        ax.locator_params(nbins=6)
        verdict = f"rho {row[f'{side}_rho']:.2f}, p {p_text(row[f'{side}_pvalue'])}, n {row[f'{side}_n']:,}"
        ax.set_title(f"{ax.get_title()}\n{verdict}", parse_math=False, fontsize="medium")
        if 1 < len(dots) <= MAX_LEGEND:
            plain_legend(ax, dots, colours, loc="best", frameon=True, fontsize="x-small")

    sides = chosen(pd.Series(list(TITLES), name="side"), side)
    return panels({one: f"{name}: {TITLES[one].lower()}" for one in sides}, draw, ax, (4.2, 3.8))
