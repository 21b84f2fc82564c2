"""Draw effects with their intervals, and the regions' boxes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncoverse.core.colours import endless_palette
from oncoverse.core.errors import InputError
from oncoverse.core.options import listed
from oncoverse.core.plotting import label_rows, open_axes, plain_legend, say

from .._colours import category_colours
from .._results import of_library

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

LEVEL = 0.05
MAX_ROWS, MAX_SERIES = 150, 10
NOTHING = "Nothing was tested. The status column of the result says why."


def chosen_keys(table: pd.DataFrame, keys: str | Sequence[str] | None, most: int = MAX_ROWS) -> list[str]:
    known = list(table.key.unique())
    chosen = known if keys is None else listed(keys)
    if absent := sorted(set(chosen) - set(known)):
        raise InputError(f"The result has no {absent[:5]}. It has {len(known):,} keys, such as {known[:10]}.")
    if len(chosen) > most:
        raise InputError(f"Cannot draw {len(chosen):,} keys. Name up to {most} with keys.")
    return chosen


def _open_rows(ax: Axes | None, keys: list[str], n_series: int) -> tuple[Axes, np.ndarray]:
    """Give the Axes, and each series' offset within a row."""
    if n_series > MAX_SERIES:
        raise InputError(
            f"Cannot draw {n_series} series. Run the tool with fewer groups, to give {MAX_SERIES} at most."
        )
    ax = open_axes(ax, 7, 1.8 + len(keys) * (0.12 + 0.11 * max(n_series, 1)))
    label_rows(ax, keys)
    for row in range(1, len(keys), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.96", lw=0, zorder=0)
    return ax, (np.arange(n_series) - (n_series - 1) / 2) * 0.8 / max(n_series, 1)


def _legend(ax: Axes, handles: list[Any], names: list[str]) -> None:
    plain_legend(ax, handles, names, loc="upper left", bbox_to_anchor=(1, 1))


def forest(
    ax: Axes | None,
    each: pd.DataFrame,
    pooled: pd.DataFrame,
    keys: list[str],
    xlabel: str,
    nothing: str = NOTHING,
) -> Axes:
    """Both tables have `key`, `series`, `effect`, `ci_low`, `ci_high` and `qvalue`, and `each` a `slide`."""
    from matplotlib.lines import Line2D

    each = each[each.key.isin(keys) & each.effect.notna()]
    is_pooled, names = each.slide.nunique() > 1, list(each.series.unique())
    ax, offsets = _open_rows(ax, keys, len(names))
    ax.set_xlabel(xlabel, parse_math=False)
    if not len(each):
        say(ax, nothing)
        return ax
    ax.axvline(0, color="0.4", lw=0.8)
    main, rows, handles = pooled[pooled.key.isin(keys)] if is_pooled else each, pd.Index(keys), []
    for name, offset, colour in zip(names, offsets, endless_palette(), strict=False):
        if is_pooled:
            own = each[each.series == name]
            ax.plot(own.effect, rows.get_indexer(own.key) + offset, "|", ms=7, color=colour, alpha=0.55)
        own = main[main.series == name]
        places = rows.get_indexer(own.key) + offset
        ax.hlines(places, own.ci_low, own.ci_high, color=colour, lw=1.2)
        faces = np.where(own.qvalue < LEVEL, colour, "white").tolist()
        ax.scatter(own.effect, places, s=28, facecolors=faces, edgecolors=colour, zorder=3)
        handles.append(Line2D([], [], color=colour))
    marks = {f"q < {LEVEL}": ("o", "0.3"), "not significant": ("o", "white")}
    marks |= {"one slide": ("|", "0.3")} if is_pooled else {}
    handles += [
        Line2D([], [], ls="", marker=marker, color="0.3", mfc=face) for marker, face in marks.values()
    ]
    _legend(ax, handles, [*names, *marks])
    ax.set_title(
        f"Across {each.slide.nunique()} slides" if is_pooled else each.slide.iloc[0], parse_math=False
    )
    return ax


def draw_comparison(
    adata: AnnData, record: Mapping[str, Any], keys: Any, kind: str, library: str | None, ax: Axes | None
) -> Axes:
    if kind not in ("effects", "boxes"):
        raise InputError(f"kind={kind!r} is not 'effects' or 'boxes'.")
    each = of_library(record["comparisons"], library, record["slides"].slide)
    keys = chosen_keys(each, keys)
    summary = of_library(record["summary"], library, record["slides"].slide)
    nothing = _why_untested(record, summary)
    if kind == "effects":
        each, pooled = (_standardised(table) for table in (each, record["pooled"]))
        return forest(ax, each, pooled, keys, "Difference, in standard deviations within regions", nothing)
    if each.slide.nunique() > 1:
        raise InputError("Boxes show one slide. Name it with library, or draw all with kind='effects'.")
    colours = category_colours(adata, record["params"]["groupby"], record["params"]["groups"])
    ax = _boxes(ax, summary[summary.key.isin(keys) & (summary.n > 0)], each, keys, colours)
    if each.pvalue[each.key.isin(keys)].isna().all():
        say(ax, nothing)
    if len(record["slides"]) > 1 and len(each):
        ax.set_title(each.slide.iloc[0], loc="left", parse_math=False)
    return ax


def _why_untested(record: Mapping[str, Any], summary: pd.DataFrame) -> str:
    if summary.empty and "copy_number_skipped" in record:
        return f"Nothing was tested. {record['copy_number_skipped']}"
    absent = [name for name in record["params"]["groups"] if not summary.n[summary.group == name].any()]
    return f"Nothing was tested: there are no {' or '.join(absent)} spots to compare." if absent else NOTHING


def _standardised(table: pd.DataFrame) -> pd.DataFrame:
    series = [f"{group} minus {other}" for group, other in zip(table.group, table.other, strict=True)]
    return table.assign(series=series, ci_low=table.ci_low / table.sd, ci_high=table.ci_high / table.sd)


def _boxes(
    ax: Axes | None, summary: pd.DataFrame, tests: pd.DataFrame, keys: list[str], colours: Mapping[str, str]
) -> Axes:
    from matplotlib.patches import Patch

    names, rows = list(summary.group.unique()), pd.Index(keys)
    ax, offsets = _open_rows(ax, keys, len(names))
    ax.set_xlabel("Value, scaled within each row (whiskers: 5% to 95%)")
    if not len(summary):
        return ax
    by_key = summary.groupby("key", observed=True)
    low = by_key.q05.transform("min")
    span = by_key.q95.transform("max") - low
    scaled = (
        summary[["q05", "q25", "median", "q75", "q95"]].sub(low, axis=0).div(span.where(span > 0, 1), axis=0)
    )
    half = 0.34 / len(names)
    for name, offset in zip(names, offsets, strict=True):
        own, places = (
            scaled[summary.group == name],
            rows.get_indexer(summary.key[summary.group == name]) + offset,
        )
        ax.hlines(places, own.q05, own.q95, color=colours[name], lw=1)
        ax.barh(places, own.q75 - own.q25, 2 * half, own.q25, color=colours[name])
        ax.vlines(own["median"], places - half, places + half, color="black", lw=1.2)
    pairs = list(tests[tests.key.isin(keys)].groupby(["group", "other"], observed=True))
    pairs = pairs if len(pairs) <= 6 else []
    style: dict[str, Any] = {"ha": "center", "fontsize": "small", "parse_math": False}
    for column, ((group, other), own) in enumerate(pairs):
        x = 1.12 + 0.14 * column
        ax.text(x, -0.7, f"{group}\nand {other}", rotation=90 * (len(pairs) > 1), va="bottom", **style)
        for key, qvalue in zip(own.key, own.qvalue, strict=True):
            stars = (
                "" if np.isnan(qvalue) else "*" * sum(qvalue < cut for cut in (LEVEL, 0.01, 0.001)) or "ns"
            )
            ax.text(x, keys.index(key), stars, va="center", **style)
    ax.set(xlim=(-0.03, 1.07 + 0.14 * len(pairs)), xticks=[0, 0.5, 1])
    notes = [f"* q < {LEVEL}\n** q < 0.01\n*** q < 0.001"] * bool(pairs)
    _legend(ax, [Patch(color=colours[name]) for name in names] + [Patch(alpha=0)] * len(notes), names + notes)
    return ax
