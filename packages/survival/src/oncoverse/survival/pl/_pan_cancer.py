"""Draw one score's hazard ratio in many cohorts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncoverse.core.colours import PALETTE

from .._reports.pan_cancer import PanCancer
from .._reports.tables import FDR, check_result, p_text
from ._forest import _ratio_axis
from ._frames import draw_rows, marked, pooled_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def pan_cancer(result: PanCancer, *, sort: bool = True, ax: Axes | None = None) -> Axes:
    """Draw a forest plot of each cohort's hazard ratio per standard deviation, over the pooled estimate.

    Cohorts with an FDR below 0.05 are in colour, and training cohorts are hollow.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.pan_cancer`.
    sort
        Whether to put the largest hazard ratio first.
    ax
        Where to draw.

    Returns
    -------
    The Axes. The dotted bar of the pooled row is the range to expect in a new cohort.
    """
    check_result(result, PanCancer, "tl.pan_cancer")
    table = result.cohorts
    table = table.sort_values("hazard_ratio", ascending=False, kind="stable") if sort else table
    rows = table.assign(
        estimate=table.hazard_ratio,
        label=[
            f"{marked(name, table)}, {n_events:,}/{n:,}"
            for name, n_events, n in zip(table.cohort, table.n_events, table.n_patients, strict=True)
        ],
        note=["not pooled" if np.isnan(qvalue) else f"q {p_text(qvalue)}" for qvalue in table.qvalue],
        colour=np.where(table.qvalue < FDR, np.where(table.hazard_ratio > 1, PALETTE[5], PALETTE[0]), "0.45"),
        is_pooled=False,
    )
    pooled = result.pooled[(result.pooled.metric == "hazard_ratio") & (result.pooled.method == "random")]
    rows = pd.concat([rows, pooled_rows(pooled).assign(colour="k")], ignore_index=True)
    ax = draw_rows([("Cohort, events/patients", rows)], 1, ax, 2)
    ax.set_xlabel("Hazard ratio per standard deviation (95% interval)")
    _ratio_axis(ax, rows)
    return ax
