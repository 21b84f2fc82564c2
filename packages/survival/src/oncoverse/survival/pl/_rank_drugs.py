"""Draw the drugs ranked for the high-risk group."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncoverse.core.colours import PALETTE
from oncoverse.core.errors import InputError
from oncoverse.core.options import check_sizes
from oncoverse.core.plotting import label_rows, plain_legend

from .._drugs.ranking import VERDICTS, DrugRanking
from .._reports.tables import check_result
from ._by_group import GROUP_COLOURS, check_kind, draw_boxes
from ._frames import MAX_ROWS, chosen, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = (PALETTE[0], PALETTE[4], PALETTE[1], "0.45", "0.75")
LEGEND: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}


def _correlations(ax: Axes, table: pd.DataFrame) -> None:
    marks = {}
    for verdict, colour, marker in zip(VERDICTS, COLOURS, "Dos.x", strict=True):
        if len(rows := np.flatnonzero(table.verdict == verdict)):
            own = table.iloc[rows]
            ax.hlines(rows, own.rho_low, own.rho_high, color=colour, linewidth=1.2)
            marks[verdict] = ax.plot(own.rho, rows, marker, color=colour, markersize=5.5)[0]
    ax.axvline(0, color="0.4", linewidth=0.8)
    plain_legend(ax, marks.values(), marks, **LEGEND)


def _groups(ax: Axes, values: pd.DataFrame, groups: pd.Series) -> None:
    marks = {}
    for (group, colour), shift in zip(GROUP_COLOURS.items(), (-0.19, 0.19), strict=True):
        own = values[groups == group]
        columns, places = [column.dropna() for _, column in own.items()], np.arange(own.shape[1]) + shift
        box = draw_boxes(ax, columns, places, colour, widths=0.32, orientation="horizontal")
        marks[f"{group} ({len(own):,})"] = box
    plain_legend(ax, marks.values(), marks, **LEGEND)


def rank_drugs(
    result: DrugRanking,
    *,
    kind: str = "correlation",
    drugs: Any = None,
    n: int = 15,
    cohort: Any = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw the leading drugs, in a panel for each cohort.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.rank_drugs`.
    kind
        `"correlation"` draws each prediction's correlation with the score, marked by its verdict. `"groups"`
        draws boxes of the predictions in the high and the low group.
    drugs
        The drugs to draw. By default the first `n` of each cohort.
    n
        How many to draw.
    cohort
        The cohort or cohorts to draw. By default all.
    ax
        The Axes to draw one cohort on.
    """
    check_result(result, DrugRanking, "tl.rank_drugs")
    check_sizes(1, n=n)
    check_kind(kind, ("correlation", "groups"))
    table = result.drugs[result.drugs.cohort.isin(names := chosen(result.drugs.cohort, cohort))]
    table = (
        table.groupby("cohort").head(n)
        if drugs is None
        else table[table.drug.isin(chosen(table.drug, drugs))]
    )
    if (n_rows := table.cohort.value_counts().max()) > MAX_ROWS:
        raise InputError(f"There are {n_rows:,} drugs to draw and the limit is {MAX_ROWS}. Choose fewer.")

    def draw(own: Axes, name: str) -> None:
        rows = table[table.cohort == name]
        if kind == "correlation":
            _correlations(own, rows)
            labels = rows.drug
            label = f"Correlation of score and predicted {result.response}\n(below 0: high risk is sensitive)"
        else:
            is_own = result.patients.cohort == name
            if len(rows):
                _groups(own, result.responses.loc[is_own, rows.drug], result.patients.group[is_own])
            labels = rows.drug + " (" + rows.verdict + ")"
            label = f"Predicted {result.response}\n(lower: more sensitive)"
        label_rows(own, labels, fontsize="small")
        own.set_xlabel(label, parse_math=False)

    height = 1.6 + n_rows * (0.22 if kind == "correlation" else 0.32)
    return panels({name: name for name in names}, draw, ax, (6.5, height))
