"""Draw small survival curves for many cohorts."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from oncoverse.core.plotting import plain_legend, say

from .._model import GROUPS
from .._reports.pan_cancer import PanCancer
from .._reports.tables import check_result, p_text
from ._frames import cohort_panels, colours_of, time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def pan_cancer_curves(
    result: PanCancer, *, cohort: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Axes | Figure:
    """Draw a grid of Kaplan-Meier curves, with the groups' sizes and the FDR of the log-rank test.

    For censoring marks and numbers at risk, give `result.kaplan_meier` to :func:`kaplan_meier`.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.pan_cancer`.
    cohort
        The cohorts to draw, up to 48. By default all.
    ax
        Where to draw a single cohort.

    Returns
    -------
    Axes for one cohort, and a Figure with a panel each for several.
    """
    check_result(result, PanCancer, "tl.pan_cancer")
    table, found, colours = result.cohorts, result.kaplan_meier, colours_of(GROUPS)

    def draw(ax: Axes, name: str) -> None:
        row = table[table.cohort == name].iloc[0]
        is_first = (place := ax.get_subplotspec()) is None or place.is_first_col()
        ax.set(ylim=(0, 1.02), yticks=[0, 0.5, 1], ylabel="Survival" * is_first)
        ax.tick_params(labelsize="small")
        title = textwrap.fill(ax.get_title(), 26)
        if found is None or (curves := found.curves[found.curves.cohort == name]).empty:
            ax.set_title(title, parse_math=False, fontsize="medium")
            ax.set(xticks=[], yticks=[], ylabel="")
            why = "No events" if row.n_patients and not row.n_events else "Not scored"
            say(ax, why if np.isnan(row.n_high) else f"{row.n_high:,.0f} high, {row.n_low:,.0f} low")
            return
        size = time_axis(ax, found.tests.time_unit[found.tests.cohort == name].item(), curves.time.max())
        lines = {}
        for group, rows in curves.groupby("group", sort=False):
            time, colour = rows.time / size, colours[str(group)]
            low, high = rows.ci_low.ffill(), rows.ci_high.ffill()
            label = f"{group} ({row[f'n_{group}']:,.0f})"
            lines[label] = ax.step(time, rows.survival, where="post", color=colour, linewidth=1.3)[0]
            ax.fill_between(time, low, high, step="post", color=colour, alpha=0.15, lw=0)
        ax.set_xlim(left=0)
        letter = "p" if np.isnan(row.logrank_qvalue) else "q"
        verdict = (
            f"log-rank {letter} {p_text(row[f'logrank_{letter}value'])}" if len(lines) > 1 else "one group"
        )
        ax.set_title(f"{title}\n{verdict}", parse_math=False, fontsize="medium")
        plain_legend(
            ax, lines.values(), lines, loc="best", handlelength=1, borderaxespad=0.1, labelspacing=0.2
        )

    return cohort_panels(result.cohorts, cohort, draw, ax, (2.3, 2.4))
