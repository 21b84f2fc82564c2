"""Draw the two correlations of candidate targets as volcano plots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from oncoverse.core.colours import PALETTE
from oncoverse.core.plotting import plain_legend

from .._reports.tables import check_result
from .._reports.targets import Targets
from ._frames import chosen, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Side = Literal["expression", "dependency"]

TITLES = {"expression": "Expression in tumours", "dependency": "Gene effect in cell lines"}
MAX_NAMED = 10


def targets(result: Targets, *, side: Side | None = None, ax: Axes | None = None) -> Axes | Figure:
    """Draw each gene's correlation with the score against its p-value, and name the first ten candidates.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.targets`.
    side
        `"expression"` for the tumours or `"dependency"` for the cell lines. By default both.
    ax
        Where to draw one side.

    Returns
    -------
    Axes for one side, and a Figure for both.
    """
    check_result(result, Targets, "tl.targets")

    def draw(ax: Axes, name: str) -> None:
        table, sign = result.genes.dropna(subset=f"{name}_rho"), 1 if name == "expression" else -1
        x, y = table[f"{name}_rho"], -np.log10(table[f"{name}_pvalue"].clip(lower=1e-300))
        passes, is_candidate = table[f"{name}_passes"], table.is_candidate
        layers = {
            f"Other genes ({(~passes).sum():,})": (~passes, "0.75", 6),
            f"Pass this test ({passes.sum():,})": (passes, PALETTE[0], 8),
            f"Candidates ({is_candidate.sum():,})": (is_candidate, PALETTE[5], 26),
        }
        dots = [
            ax.scatter(x[rows], y[rows], size, color=colour, linewidths=0, rasterized=len(table) > 2000)
            for rows, colour, size in layers.values()
        ]
        ax.axvline(sign * result.params["min_rho"], color="0.4", linestyle=":", linewidth=1)
        ax.axhline(-np.log10(result.params["alpha"]), color="0.4", linestyle=":", linewidth=1)
        reach = 1.05 * max(x.abs().max(), result.params["min_rho"])
        ax.set(xlabel="Spearman correlation with the score", ylabel="$-\\log_{10}$ p", xlim=(-reach, reach))
        ax.set_ylim(0, 1.05 * max(y.max(), 2))
        plain_legend(ax, dots, layers, loc="upper center", frameon=True, framealpha=1)
        _name_points(ax, table.assign(x=x, y=y)[is_candidate].head(MAX_NAMED), sign)

    sides = chosen(pd.Series(list(TITLES), name="side"), side)
    return panels({name: TITLES[name] for name in sides}, draw, ax, (5.0, 4.0))


def _name_points(ax: Axes, points: pd.DataFrame, sign: int) -> None:
    """Stack the names between the volcano's arms, where there are no points."""
    line = {"arrowstyle": "-", "color": "0.5", "linewidth": 0.5, "relpos": (sign > 0, 0.5)}
    for place, row in enumerate(points.sort_values("y", ascending=False).to_dict("records")):
        ax.annotate(
            row["gene"],
            (row["x"], row["y"]),
            (0.5, 0.72 - 0.05 * place),
            textcoords="axes fraction",
            arrowprops=line,
            ha="center",
            va="center",
            fontsize="small",
            parse_math=False,
        )
