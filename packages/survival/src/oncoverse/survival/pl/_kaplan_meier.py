"""Draw Kaplan-Meier curves over their numbers at risk."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from oncoverse.core.plotting import plain_legend

from .._reports.kaplan_meier import KaplanMeier
from .._reports.tables import check_result, stated
from ._frames import cohort_panels, colours_of, say_why, shortened, time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LINE = 12  # Points.
MAX_TICKS = 9
MAX_BANDS = 4
MAX_LETTERS = 40


def kaplan_meier(
    result: KaplanMeier,
    *,
    cohort: str | Sequence[str] | None = None,
    bands: bool | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw each group's survival, with a mark for each censored patient, the numbers at risk and the p-value.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.kaplan_meier`.
    cohort
        The cohorts to draw. By default all.
    bands
        Whether to shade the 95% intervals. By default, for up to four groups.
    ax
        Where to draw a single cohort. The numbers at risk go below it, so give its figure
        `layout="constrained"`.

    Returns
    -------
    Axes for one cohort, and a Figure with a panel each for several.
    """
    check_result(result, KaplanMeier, "tl.kaplan_meier")
    fullest = (
        result.groups.groupby("cohort").group.transform("size").sort_values(ascending=False, kind="stable")
    )
    colours = colours_of(result.groups.group[fullest.index])
    longest = min(max(map(len, colours)), MAX_LETTERS)

    def draw(ax: Axes, name: str) -> None:
        test, curves, at_risk = (
            one[one.cohort == name] for one in (result.tests, result.curves, result.at_risk)
        )
        ax.set(ylim=(0, 1.02), ylabel="Survival")
        if curves.empty:
            say_why(ax, test.reason)
            return
        size, lines = time_axis(ax, test.time_unit.item(), curves.time.max()), {}
        for group, rows in curves.groupby("group", sort=False):
            time, colour, is_censored = rows.time / size, colours[str(group)], rows.n_censored > 0
            lines[str(group)] = ax.step(time, rows.survival, where="post", color=colour)[0]
            marks: dict[str, Any] = {"markersize": 5, "markeredgewidth": 0.8, "rasterized": len(rows) > 5000}
            ax.plot(time[is_censored], rows.survival[is_censored], "|", color=colour, **marks)
            if fullest.max() <= MAX_BANDS if bands is None else bands:
                ends = rows.ci_low.ffill(), rows.ci_high.ffill()
                ax.fill_between(time, *ends, step="post", color=colour, alpha=0.15, linewidth=0)
        _numbers_at_risk(ax, at_risk.assign(time=at_risk.time / size), colours)
        ax.set_xlim(0, 1.02 * max(curves.time.max(), at_risk.time.max()) / size)
        if result.groupby is not None:
            name = "Stratified log-rank" if result.strata else "Log-rank"
            verdict = "No test: one class" if len(lines) == 1 else stated(f"{name} p", test.pvalue.item())
            # A larger legend would cover the curves, and the table has their colours.
            shown = lines if len(lines) <= 3 and longest <= 12 else {}
            plain_legend(ax, shown.values(), shown, loc="best", title=verdict, title_fontsize="small")

    return cohort_panels(
        result.tests, cohort, draw, ax, (4.6 + 0.07 * longest, 3.9 + fullest.max() * LINE / 72)
    )


def _numbers_at_risk(ax: Axes, table: pd.DataFrame, colours: dict[str, str]) -> None:
    def write(text: str, time: float, line: int, shift: float = 0, **style: Any) -> None:
        place: dict[str, Any] = {
            "xycoords": ax.get_xaxis_transform(),
            "textcoords": "offset points",
            "annotation_clip": False,
            **{"ha": "center", "va": "top", "fontsize": "small", "parse_math": False},
        }
        ax.annotate(text, (time, 0), (shift, -34 - LINE * line), **place | style)

    times = table.time.unique()
    times = times[:: -(-len(times) // MAX_TICKS)]
    ax.set_xticks(times, [f"{time:.4g}" if time < 1e4 else f"{time:.0f}" for time in times])
    shift = -8 - 2.7 * len(f"{table.n_at_risk.max():,}")
    write("At risk", 0, 0, shift, ha="right", fontweight="bold")
    for line, (group, rows) in enumerate(table[table.time.isin(times)].groupby("group", sort=False), 1):
        write(shortened(name := str(group), MAX_LETTERS), 0, line, shift - 10, ha="right")
        write("■", 0, line, shift, ha="right", color=colours[name])
        for time, count in zip(rows.time, rows.n_at_risk, strict=True):
            write(f"{count:,}", time, line)
