"""Draw how immune features go with a score."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.options import listed
from oncoverse.core.plotting import label_columns, label_rows, open_axes, plain_legend

from .._immune.panel import labels_of
from .._immune.results import ImmuneContext
from .._reports.tables import FDR, check_result, stated, with_limits
from ._by_group import GROUP_COLOURS, check_kind, draw_boxes, with_coverage
from ._frames import MAX_ROWS, chosen, colours_of, draw_rows, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def immune_context(
    result: ImmuneContext,
    *,
    kind: Literal["correlation", "groups", "scatter"] = "correlation",
    family: str | Sequence[str] | None = None,
    feature: str | Sequence[str] | None = None,
    cohort: str | Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw immune features against the score. Those without a result are left out.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.immune_context`.
    kind
        `"correlation"` draws each with its 95% interval, or as a heat map for several cohorts. `"groups"`
        draws boxes for the low and the high group, a panel for each family and cohort. `"scatter"` draws the
        patients, a panel for each feature and cohort.
    family, feature, cohort
        What to draw. By default all.
    ax
        Where to draw a single panel.

    Returns
    -------
    Axes for one panel, and a Figure for several.
    """
    check_result(result, ImmuneContext, "tl.immune_context")
    check_kind(kind, ("correlation", "groups", "scatter"))
    table = result.table
    for column, wanted in (("cohort", cohort), ("family", family), ("feature", feature)):
        table = table[table[column].isin(chosen(table[column], wanted))]
    if table.rho.isna().all():
        raise InputError(f"None of these features has a result. {table.reason.iloc[0]}")
    names, table = listed(table.cohort), table.assign(label=labels_of(table))[table.rho.notna()]
    if (n_rows := table.label.nunique()) > MAX_ROWS:
        raise InputError(f"There are {n_rows:,} features and the limit is {MAX_ROWS}. Choose a family.")
    if kind == "correlation":
        return _forest(result, table, ax) if len(names) == 1 else _heat_map(result, table, names, ax)
    titles = table.family if kind == "groups" else table.label
    titles = titles + (" (" + table.cohort + ")" if len(result.cohorts) > 1 else "")

    def draw(ax: Axes, title: str) -> None:
        rows = table[titles == title]
        patients = result.samples[result.samples.cohort == rows.cohort.iloc[0]]
        (_boxes if kind == "groups" else _scatter)(ax, rows, patients, result.score)

    size = (5.5 + 0.07 * min(table.feature.str.len().max(), 80), 1.6 + 0.3 * titles.value_counts().max())
    return panels({title: title for title in titles}, draw, ax, size if kind == "groups" else (4.2, 3.8))


def _forest(result: ImmuneContext, table: pd.DataFrame, ax: Axes | None) -> Axes:
    rows = table.assign(
        label=with_coverage(table.feature, table),
        estimate=table.rho,
        ci_low=table.rho_low,
        ci_high=table.rho_high,
        colour=table.family.map(colours_of(result.table.family)).where(table.qvalue < FDR, "0.6"),
        note=[stated("q", qvalue) for qvalue in table.qvalue],
        role="",
        is_pooled=False,
    )
    ax = draw_rows([(str(name), own) for name, own in rows.groupby("family", sort=False)], 0, ax, 2)
    ax.set_xlabel(f"Spearman's rho with {result.score} (grey: q ≥ {FDR})", parse_math=False)
    return ax


def _heat_map(result: ImmuneContext, table: pd.DataFrame, cohorts: list[str], ax: Axes | None) -> Axes:
    known = set(table.label)
    labels = [label for label in listed(labels_of(result.table)) if label in known]
    rho, qvalues = (
        table.pivot(index="label", columns="cohort", values=key)
        .reindex(index=labels, columns=cohorts)
        .to_numpy()
        for key in ("rho", "qvalue")
    )
    width = 2.4 + 0.4 * len(cohorts) + 0.07 * min(max(map(len, labels)), 120)
    ax = open_axes(ax, width, max(1.4 + 0.2 * len(labels), 3.4))
    reach = max(np.nanmax(np.abs(rho)), 0.5)
    ax.set_facecolor("0.75")
    image = ax.imshow(rho, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    y, x = np.nonzero(qvalues < FDR)
    ax.scatter(x, y, s=14, color="black", edgecolors="white", linewidths=0.5)
    label_rows(ax, labels, fontsize="small")
    label_columns(ax, cohorts, fontsize="small")
    ax.set(xlim=(-0.5, len(cohorts) - 0.5), ylim=(len(labels) - 0.5, -0.5))
    bar = ax.figure.colorbar(image, ax=ax, shrink=min(12 / len(labels), 1))
    bar.set_label(f"Spearman's rho with {result.score}\ndot: q < {FDR}; grey: no result", parse_math=False)
    return ax


def _boxes(ax: Axes, rows: pd.DataFrame, patients: pd.DataFrame, score: str) -> None:
    handles, names = [], []
    for shift, (group, colour) in zip((-0.19, 0.19), GROUP_COLOURS.items(), strict=True):
        own = patients[patients.group == group]
        values, places = [own[label].dropna() for label in rows.label], np.arange(len(rows)) + shift
        handles.append(draw_boxes(ax, values, places, colour, widths=0.32, orientation="horizontal"))
        names.append(f"{group} {score} ({len(own):,})")
    label_rows(ax, rows.feature, fontsize="small")
    for place, qvalue in enumerate(rows.group_qvalue):
        where = {"xycoords": ax.get_yaxis_transform(), "xytext": (6, 0), "textcoords": "offset points"}
        ax.annotate(stated("q", qvalue), (1, place), va="center", fontsize="small", **where)  # type: ignore[arg-type]
    ax.set_xlabel(_unit(rows))
    ax.set_title(ax.get_title(), pad=22, parse_math=False, fontsize="medium")
    plain_legend(ax, handles, names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, borderaxespad=0)


def _unit(rows: pd.DataFrame) -> str:
    methods = listed(method.partition(",")[0] for method in rows.method if method not in ("given", "sum"))
    return methods[0] if len(methods) == 1 else "value"


def _scatter(ax: Axes, rows: pd.DataFrame, patients: pd.DataFrame, score: str) -> None:
    own = patients.dropna(subset="group")
    colours = own.group.astype(str).map(GROUP_COLOURS)
    ax.scatter(own.score, own[rows.label.item()], s=10, c=colours, linewidths=0, rasterized=len(own) > 2000)
    ax.set_xlabel(score, parse_math=False)
    ax.set_ylabel(_unit(rows))
    verdict = f"rho = {with_limits(rows, 'rho', 2, 'rho')[0]}, {stated('q', rows.qvalue.item())}"
    ax.set_title(f"{ax.get_title()}\n{verdict}", parse_math=False, fontsize="medium")
