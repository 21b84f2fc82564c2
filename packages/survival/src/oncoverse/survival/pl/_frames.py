"""What the plots of evaluations share: a panel for each cohort, rows of intervals, and axes of time."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncoverse.core.colours import endless_palette
from oncoverse.core.errors import InputError
from oncoverse.core.options import listed
from oncoverse.core.plotting import label_rows, open_axes, say

from .._reports.followed import SEEN_ROLES, UNKNOWN, axis_unit
from .._reports.tables import with_limits

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 48
MAX_ROWS = 300
MAX_LINES = 20


def chosen(column: pd.Series, wanted: Any) -> list[str]:
    """The values of a column that were asked for, or all of them."""
    known = listed(column)
    if wanted is not None and (not listed(wanted) or set(listed(wanted)) - set(known)):
        raise InputError(f"{column.name}={wanted!r} is not in the result, which has {known[:30]}.")
    return known if wanted is None else listed(wanted)


def colours_of(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(listed(names), endless_palette(), strict=False))


def shortened(name: str, most: int) -> str:
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-most // 2 :]}"


def marked(cohort: str, table: pd.DataFrame) -> str:
    """Name a cohort, and say if a model was trained on it."""
    row = table[table.cohort == cohort].iloc[0]
    if row.role == "partly training" and "n_in_training" in row:
        return f"{cohort} ({row.n_in_training:,} in training)"
    return f"{cohort} ({row.role})" if row.role in SEEN_ROLES else cohort


def panels(
    titles: dict[str, str], draw: Callable[[Axes, str], None], ax: Axes | None, size: tuple[float, float]
) -> Axes | Figure:
    """Draw one panel on Axes, or several on a Figure."""
    if len(titles) > (MAX_PANELS if ax is None else 1):
        room = f"a figure holds {MAX_PANELS}" if ax is None else "ax holds one"
        raise InputError(f"There are {len(titles):,} panels and {room}. Choose among {list(titles)[:30]}.")
    if len(titles) == 1:
        axes = [open_axes(ax, *size)]
    else:
        import matplotlib.pyplot as plt
        from matplotlib.layout_engine import ConstrainedLayoutEngine

        n_columns = len(titles) if len(titles) < 4 else int(np.ceil(np.sqrt(len(titles))))
        n_rows = -(-len(titles) // n_columns)
        layout = ConstrainedLayoutEngine(h_pad=0.12, w_pad=0.1)
        figure = plt.figure(figsize=(size[0] * n_columns, size[1] * n_rows), layout=layout)
        axes = [open_axes(figure.add_subplot(n_rows, n_columns, at + 1), *size) for at in range(len(titles))]
    for own, (name, title) in zip(axes, titles.items(), strict=True):
        own.set_title(textwrap.fill(title, 45), parse_math=False, fontsize="medium")
        draw(own, name)
    return axes[0] if len(axes) == 1 else figure


def cohort_panels(
    table: pd.DataFrame,
    wanted: Any,
    draw: Callable[[Axes, str], None],
    ax: Axes | None,
    size: tuple[float, float],
) -> Axes | Figure:
    return panels({name: marked(name, table) for name in chosen(table.cohort, wanted)}, draw, ax, size)


def say_why(ax: Axes, reasons: Iterable[str], otherwise: str = "There is nothing to draw.") -> None:
    say(ax, textwrap.shorten(next(filter(None, reasons), otherwise), 200))


def time_axis(ax: Axes, unit: str, longest: float) -> float:
    """Label the axis, and give the number by which to divide times."""
    name, size = axis_unit(unit, longest)
    ax.set_xlabel("Time" if name == UNKNOWN else name.capitalize())
    return size


def draw_rows(blocks: Sequence[tuple[str, pd.DataFrame]], null: float, ax: Axes | None, digits: int) -> Axes:
    """Draw a row for each block's heading, if it has one, and for each of its intervals.

    A table has `label`, `estimate`, `ci_low`, `ci_high`, `role`, `colour`, `note` and `is_pooled`, and may
    have `pi_low` and `pi_high`. The marker of a training cohort is hollow.
    """
    n_rows = sum(bool(heading) + len(table) for heading, table in blocks)
    if n_rows > MAX_ROWS:
        raise InputError(f"There are {n_rows:,} rows to draw and the limit is {MAX_ROWS}. Choose fewer.")
    longest = max(len(text) for heading, table in blocks for text in (heading, *table.label))
    ax = open_axes(ax, 6.3 + 0.075 * min(longest, 120), 1.1 + 0.24 * n_rows)
    labels, texts, headings = list[str](), list[str](), []
    for heading, table in blocks:
        if heading:
            headings.append(len(labels))
            labels, texts = [*labels, heading], [*texts, ""]
        for row, text in zip(table.to_dict("records"), with_limits(table, "estimate", digits), strict=True):
            _interval(ax, len(labels), row)
            labels.append(row["label"])
            texts.append("no estimate" if np.isnan(row["estimate"]) else f"{text}  {row['note']}".strip())
    ax.axvline(null, color="0.6", linestyle=":", linewidth=1, zorder=0)
    label_rows(ax, labels, fontsize="small")
    for place in headings:
        ax.get_yticklabels()[place].set_fontweight("bold")
    for place, text in enumerate(texts):
        where = {"xycoords": ax.get_yaxis_transform(), "xytext": (6, 0), "textcoords": "offset points"}
        ax.annotate(text, (1, place), va="center", fontsize="small", **where)  # type: ignore[arg-type]
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    return ax


def _interval(ax: Axes, y: int, row: dict[Any, Any]) -> None:
    low, middle, high, colour = row["ci_low"], row["estimate"], row["ci_high"], row["colour"]
    face = "white" if row["role"] in SEEN_ROLES else colour
    if not row["is_pooled"]:
        ax.plot([low, high], [y, y], color=colour)
        ax.plot(middle, y, "s", color=colour, markerfacecolor=face, markersize=5)
    elif not np.isnan(middle):
        ax.plot(
            [row.get("pi_low", np.nan), row.get("pi_high", np.nan)], [y, y], "|:", color=colour, zorder=0.5
        )
        ax.fill(
            [low, middle, high, middle], y + np.array([0, 0.32, 0, -0.32]), facecolor=face, edgecolor=colour
        )


def pooled_rows(estimates: pd.DataFrame) -> pd.DataFrame:
    """Rows for `draw_rows` from the pooled estimates of one group."""
    methods = {"random": "Random effects", "fixed": "Fixed effect"}
    rows = estimates.to_dict("records")
    labels = [
        f"{methods[row['method']]}, {row['n_cohorts']} cohorts"
        + f" ({row['n_training']} training)" * bool(row["n_training"])
        for row in rows
    ]
    notes = [f"I² {row['i2']:.0%}" if row["method"] == "random" else "" for row in rows]
    roles = [SEEN_ROLES[-1] if row["n_training"] else "" for row in rows]
    return estimates.assign(label=labels, note=notes, role=roles, is_pooled=True)
