"""Draw the concordance of each score in each cohort."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import pandas as pd

from .._reports.evaluation import Evaluation
from .._reports.tables import check_result
from ._frames import chosen, colours_of, draw_rows, marked, pooled_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def concordance(
    result: Evaluation,
    *,
    metric: Literal["harrell", "uno"] = "harrell",
    score: str | Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each C with its 95% interval. Training cohorts are hollow, and a diamond pools the others.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.evaluate`.
    metric
        Harrell's C or Uno's.
    score
        The scores to draw. By default all.
    ax
        Where to draw.

    Returns
    -------
    The Axes. The dotted bar of a random-effects row is the range to expect in a new cohort.
    """
    check_result(result, Evaluation, "tl.evaluate")
    table, colours, blocks = result.concordance, colours_of(result.cohorts.score), []
    chosen(table.metric, metric)
    for name in chosen(table.score, score):
        rows, pooled = (one[(one.score == name) & (one.metric == metric)] for one in (table, result.pooled))
        labels = [marked(cohort, result.cohorts) for cohort in rows.cohort]
        rows = rows.assign(label=labels, estimate=rows.c_index, note="", is_pooled=False)
        blocks.append((name, pd.concat([rows, pooled_rows(pooled)]).assign(colour=colours[name])))
    ax = draw_rows(blocks, 0.5, ax, 3)
    ax.set_xlabel(f"{metric.capitalize()}'s C (95% interval)")
    return ax
