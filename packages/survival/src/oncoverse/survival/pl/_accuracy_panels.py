"""Draw an evaluation's curves, a panel for each cohort."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.plotting import plain_legend

from .._reports.evaluation import Evaluation
from .._reports.followed import time_text
from .._reports.tables import check_result, number, with_limits
from ._frames import MAX_LINES, chosen, cohort_panels, colours_of, say_why, time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Draws the curve of a table's one row in a colour, and gives the line and its figures.
type Drawer = Callable[[Axes, Evaluation, pd.DataFrame, str], tuple[Any, str]]

NEEDS_MODEL = "This needs a Model as the score of tl.evaluate, not a column."
_SQUARES = {
    "auc": ("auc", "1 - specificity", "Sensitivity"),
    "calibration": ("expected", "Predicted risk of the event", "Observed risk (Kaplan-Meier)"),
}
_GUIDE: dict[str, Any] = {"color": "0.6", "linestyle": ":", "linewidth": 1, "zorder": 0}


def timed_panels(
    result: Evaluation, name: str, draw_one: Drawer, cohort: Any, score: Any, time: Any, ax: Axes | None
) -> Axes | Figure:
    """Draw a curve for each row of the table `name`."""
    table, units = _select(result, name, score)
    column, xlabel, ylabel = _SQUARES[name]
    table = table.assign(text=list(map(time_text, table.time, table.cohort.map(units), strict=True)))
    if time is not None and len(table):
        is_asked = table.text == time if isinstance(time, str) else np.isclose(table.time, time, rtol=1e-3)
        if not is_asked.any():
            raise InputError(f"time={time!r} is not in the result, which has {list(table.text.unique())}.")
        table = table[is_asked]
    is_by_score = table.score.nunique() > 1
    by_score, by_time = colours_of(result.cohorts.score), colours_of(table.text)

    def draw(ax: Axes, cohort: str) -> None:
        own = table[table.cohort == cohort]
        rows = own[own[column].notna()]
        rows = rows[rows.time == rows.groupby("score").time.max().min()] if is_by_score else rows[:MAX_LINES]
        lines, names = [], []
        for place, label in enumerate(rows["score" if is_by_score else "text"]):
            colour = (by_score if is_by_score else by_time)[label]
            line, figures = draw_one(ax, result, rows.iloc[[place]], colour)
            lines.append(line)
            names.append(f"{label}: {figures}")
        ax.plot([0, 1], [0, 1], **_GUIDE)
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=xlabel, ylabel=ylabel)
        _finish(ax, result, cohort, own, lines, names, rows["text" if is_by_score else "score"])

    n_lines = (
        table.score.nunique() if is_by_score else table.groupby("cohort").size().max() if len(table) else 0
    )
    return cohort_panels(result.cohorts, cohort, draw, ax, (4.2, 4.4 + 0.2 * min(n_lines, MAX_LINES)))


def draw_roc(ax: Axes, result: Evaluation, row: pd.DataFrame, colour: str) -> tuple[Any, str]:
    curve = result.roc.merge(row[["cohort", "score", "time"]])
    (line,) = ax.plot(curve.false_positive_rate, curve.true_positive_rate, color=colour)
    return line, f"AUC {with_limits(row, 'auc', 2)[0]}"


def draw_calibration(ax: Axes, result: Evaluation, row: pd.DataFrame, colour: str) -> tuple[Any, str]:
    groups = result.calibration_groups.merge(row[["cohort", "score", "time"]])
    ax.vlines(groups.expected, groups.ci_low, groups.ci_high, color=colour, linewidth=1, alpha=0.6)
    (line,) = ax.plot(groups.expected, groups.observed, "o-", color=colour, markersize=4)
    return line, f"O/E {number(row.oe_ratio.item(), 2)}, slope {number(row.slope.item(), 2)}"


def course_panels(result: Evaluation, metric: str, cohort: Any, score: Any, ax: Axes | None) -> Axes | Figure:
    """Draw the "auc" or the "brier" score over time."""
    table, units = _select(result, metric, score)
    course, colours = result.over_time[result.over_time.metric == metric], colours_of(result.cohorts.score)
    course, integrated = course[course.score.isin(table.score)], result.integrated_brier

    def draw(ax: Axes, cohort: str) -> None:
        own = course[course.cohort == cohort]
        size, lines, names = time_axis(ax, units[cohort], own.time.max()), [], []
        for name, rows in own.groupby("score", sort=False):
            time, colour = rows.time / size, colours[str(name)]
            ax.fill_between(time, rows.ci_low, rows.ci_high, color=colour, alpha=0.12, linewidth=0)
            lines += ax.plot(time, rows.estimate, ".-" if len(rows) < 5 else "-", color=colour)
            whole = integrated[(integrated.cohort == cohort) & (integrated.score == name)]
            names.append(f"{name}: integrated {whole.brier.item():.3f}" if metric == "brier" else str(name))
        if metric == "auc":
            ax.axhline(0.5, **_GUIDE)
            ax.set(ylim=(min(ax.get_ylim()[0], 0.4), 1.01), xlim=(0, None), ylabel="AUC (95% interval)")
        else:
            if lines:
                lines += ax.plot(time, rows.null, color="0.3", linestyle="--", linewidth=1)
                names.append(f"Kaplan-Meier: integrated {whole.null_brier.item():.3f}")
            ax.set(ylim=(0, None), xlim=(0, None), ylabel="Brier score (95% interval)")
        _finish(ax, result, cohort, table[table.cohort == cohort], lines, names, pd.Series())

    return cohort_panels(result.cohorts, cohort, draw, ax, (4.2, 3.7 + 0.2 * table.score.nunique()))


def _select(result: Evaluation, name: str, score: Any) -> tuple[pd.DataFrame, dict[str, str]]:
    """Give the rows of a table for the scores asked for, and each cohort's unit of time."""
    check_result(result, Evaluation, "tl.evaluate")
    table, scores = getattr(result, name), chosen(result.cohorts.score, score)
    table = table[table.score.isin(scores)]
    if table.score.nunique() > MAX_LINES:
        raise InputError(
            f"A plot holds {MAX_LINES} scores, not {table.score.nunique()}. Choose some with score."
        )
    return table, dict(result.cohorts[["cohort", "time_unit"]].to_numpy())


def _finish(
    ax: Axes,
    result: Evaluation,
    cohort: str,
    rows: pd.DataFrame,
    lines: list[Any],
    names: list[str],
    title: pd.Series,
) -> None:
    """Put the legend below the plot, where it covers nothing, or say why there are no lines."""
    if not lines:
        say_why(ax, [*rows.reason, *result.cohorts.reason[result.cohorts.cohort == cohort]], NEEDS_MODEL)
        return
    from matplotlib.transforms import offset_copy

    below = offset_copy(ax.transAxes, ax.get_figure(root=True), y=-32, units="points")
    plain_legend(
        ax, lines, names, loc="upper left", bbox_to_anchor=(0, 0), bbox_transform=below, alignment="left"
    )
    if len(title) and (legend := ax.get_legend()):
        legend.set_title(title.iloc[0])
        legend.get_title().set(parse_math=False, fontsize="small")
