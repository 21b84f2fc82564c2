"""Draw a nomogram."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from oncoverse.core.colours import PALETTE
from oncoverse.core.errors import InputError
from oncoverse.core.plotting import open_axes

from .._nomogram import Nomogram, survival_key
from .._nomogram._axes import as_percent, ticks_within

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

# Sizes are in printer's points.
FONT, LINE, GAP, MARGIN = 8.5, 10.5, 5, 14
NARROW = 380  # On less width, names go above their axes.
INK, MARK = "#222B35", PALETTE[5]


@dataclass(frozen=True)
class _Row:
    """An axis with its ticks `at` shares of the width. Crowded numbers may be skipped, but no level may."""

    name: str
    labels: list[str]
    at: ArrayLike
    mark: float = np.nan
    note: str = ""
    has_levels: bool = False


@dataclass(frozen=True)
class _Label:
    """Text that starts at `x`, and at `bottom` above its axis."""

    text: str
    tick: float
    x: float
    width: float
    bottom: float = 0

    @property
    def top(self) -> float:
        return self.bottom + _height(self.text)

    def is_beside(self, other: _Label) -> bool:
        return self.x < other.x + other.width + GAP and other.x < self.x + self.width + GAP


def nomogram(result: Nomogram, *, patient: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a nomogram: add each variable's points, from the top axis, and read survival below the total.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.nomogram` or `Nomogram.of`.
    patient
        One patient to mark: a dict, Series or row with `risk_score` and the covariates.
    ax
        Where to draw. By default, a new figure as tall as the axes need.

    Returns
    -------
    The Axes.
    """
    is_new, ax = ax is None, open_axes(ax, 8, 5)
    draw(ax, result, patient, fills_figure=is_new)
    return ax


def draw(ax: Axes, result: Nomogram, patient: Any, *, fills_figure: bool) -> None:
    rows = _rows(result, patient)
    figure: Any = ax.get_figure(root=True)
    if fills_figure:
        figure.set_layout_engine("none")
        ax.set_position((0, 0, 1, 1))
    width = ax.bbox.width * 72 / figure.dpi
    is_narrow = fills_figure and width < NARROW
    names = [_wrap(row.name, width - 2 * MARGIN if is_narrow else width / 4) for row in rows]
    left = MARGIN + (0 if is_narrow else max(_width(name, "bold") for name in names) + MARGIN)
    first = GAP if is_narrow else left - MARGIN + 2
    span, y = max(width - left - MARGIN, 1), float(GAP)
    for row, name in zip(rows, names, strict=True):
        if is_narrow:
            _write(ax, GAP, y, name, va="top", weight="bold")
            y += _height(name) + 2
        x = left + span * np.asarray(row.at)
        labels = _place(row, x, first, width - 2)
        y += max((label.top for label in labels), default=0) + 4
        if not is_narrow:
            _write(ax, GAP, y, name, va="center", weight="bold")
        ax.plot(np.sort(x), np.full(len(x), y), color=INK, lw=1, marker=2, ms=3, markeredgewidth=0.7)
        for label in labels:
            _write(ax, label.x, y - label.bottom - 4, label.text, va="bottom")
            if not label.x <= label.tick <= label.x + label.width:
                ax.plot([label.tick] * 2, [y - 3, y - label.top - 3], color="0.55", lw=0.6)
        if np.isfinite(row.mark):
            at = left + span * np.clip(row.mark, 0, 1)
            shape = "<" if row.mark < -1e-6 else ">" if row.mark > 1 + 1e-6 else "o"
            ax.plot(at, y, shape, color=MARK, markeredgecolor="white", ms=7, clip_on=False, zorder=5)
            at = np.clip(at, first + _width(row.note) / 2, width - 2 - _width(row.note) / 2)
            _write(ax, at, y + 5, row.note, ha="center", va="top", color=MARK)
        y += max(LINE + 2 * GAP if np.isfinite(row.mark) else 3 * GAP, 0 if is_narrow else _height(name) / 2)
    for note in (_wrap(note, width - 2 * GAP) for note in result.notes):
        _write(ax, GAP, y, note, va="top", color="0.35")
        y += _height(note) + GAP
    ax.set(xlim=(0, width), ylim=(y, 0))
    ax.set_axis_off()
    if fills_figure:
        figure.set_figheight(y / 72)
    elif (room := ax.bbox.height * 72 / figure.dpi) < y:
        for text in ax.texts:
            text.set_fontsize(FONT * room / y)


def _rows(result: Nomogram, patient: Any) -> list[_Row]:
    if not isinstance(result, Nomogram):
        raise InputError(
            f"Cannot draw a {type(result).__name__}. Give tl.nomogram's result, or Nomogram.of(model)."
        )
    own: dict[Any, float] = {}
    if patient is not None:
        if len(found := result.predict(patient)) != 1:
            raise InputError(f"patient has {len(found):,} rows. Give one, such as table.loc[name].")
        own = found.iloc[0].to_dict()
    tens, points = np.arange(0, 101, 10), result.points
    rows = [_Row("Points", list(map(str, tens)), tens / 100)]
    for place, variable in enumerate(result.variables):
        ticks = points[points.variable == variable.name]
        name = variable.name if place else variable.name.replace("_", " ").capitalize()
        mark = own.get(f"points_{variable.name}", np.nan)
        labels = ticks.value.tolist()
        rows.append(
            _Row(name, labels, ticks.points / 100, mark / 100, f"{mark:.0f} points", bool(variable.levels))
        )
    most, total = points.groupby("variable").points.max().sum(), own.get("total_points", np.nan)
    steps = [*ticks_within(0, most), most]
    labels = [*(f"{step:g}" for step in steps[:-1]), ""]
    rows.append(_Row("Total points", labels, np.divide(steps, most), total / most, f"{total:.0f}"))
    chances = result.survival_points
    for year in result.years:
        ticks, chance = chances[chances.year == year], own.get(survival_key(year), np.nan)
        labels = [f"{100 * value:.8g}%" for value in ticks.survival]
        rows.append(
            _Row(
                f"{year:g}-year survival", labels, ticks.total_points / most, total / most, as_percent(chance)
            )
        )
    return rows


def _place(row: _Row, ticks: Any, first: float, last: float) -> list[_Label]:
    """Centre labels on their ticks. If those that must show collide, hang them as flags on a staircase."""
    texts = [_wrap(label, (last - first) / 2) for label in row.labels]
    order = [place for place in np.argsort(ticks, kind="stable").tolist() if texts[place]]
    needed = order if row.has_levels else list(dict.fromkeys([*order[:1], *order[-1:]]))
    placed: list[_Label] = []
    for place in dict.fromkeys([*needed, *sorted(order, key=lambda at: len(texts[at].strip("-0.%")))]):
        width = _width(texts[place])
        label = _Label(
            texts[place], ticks[place], np.clip(ticks[place] - width / 2, first, last - width), width
        )
        if not any(map(label.is_beside, placed)):
            placed.append(label)
        elif place in needed:
            break
    else:
        return placed
    flags = [_Label(texts[at], ticks[at], ticks[at] + 3, _width(texts[at])) for at in needed]
    turned = [replace(flag, x=flag.tick - 3 - flag.width) for flag in flags if flag.x + flag.width > last]
    placed = []
    for flag in [*(flag for flag in flags[::-1] if flag.x + flag.width <= last), *turned]:
        under = [other.top + 2 for other in placed if flag.is_beside(other)]
        placed.append(replace(flag, bottom=max(under, default=0)))
    return placed


def _height(text: str) -> float:
    return LINE * (1 + text.count("\n"))


def _width(text: str, weight: str = "normal") -> float:
    from matplotlib.font_manager import FontProperties

    return max(_line_width(line, FontProperties(size=FONT, weight=weight)) for line in text.split("\n"))


@lru_cache(maxsize=1024)  # The calculator draws the same labels for every patient.
def _line_width(line: str, font: Any) -> float:
    from matplotlib.textpath import text_to_path

    return text_to_path.get_text_width_height_descent(line, font, False)[0]


def _wrap(text: str, width: float) -> str:
    text = " ".join(text.split())
    if not text or (needed := _width(text)) <= width:
        return text
    return textwrap.fill(text, max(int(0.9 * len(text) * width / needed), 6), max_lines=4, placeholder="…")


def _write(ax: Axes, x: float, y: float, text: str, **style: Any) -> None:
    ax.text(x, y, text, size=FONT, parse_math=False, linespacing=1.15, color=style.pop("color", INK), **style)
