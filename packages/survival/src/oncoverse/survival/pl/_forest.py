"""Draw hazard ratios or pooled estimates as a forest plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from oncoverse.core.colours import PALETTE

from .._reports.cox import CoxTables
from .._reports.meta import Pooled
from .._reports.tables import POOLED, check_result, p_text
from ._frames import chosen, draw_rows, marked, pooled_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each measure's name, and its value for no effect or no error.
_AXES = {
    **{"hazard_ratio": ("Hazard ratio", 1), "oe_ratio": ("Observed / expected", 1), "slope": ("Slope", 1)},
    **{"c_index": ("C", 0.5), "auc": ("AUC", 0.5)},
    **{"log_hazard_ratio": ("Log hazard ratio", 0), "difference": ("Difference", 0)},
}
WIDEST_RATIO = 50


def forest(
    result: CoxTables | Pooled,
    *,
    analysis: Literal["univariate", "multivariate"] | None = None,
    cohort: str | Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw estimates with their 95% intervals. Training cohorts are hollow, and pooled ones are diamonds.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.cox` or :func:`oncoverse.survival.tl.pool`.
    analysis
        Which Cox models to draw. By default both for one cohort, and the multivariate one for several.
    cohort
        The cohorts to draw, "(pooled)" among them for Cox models. By default all.
    ax
        Where to draw.

    Returns
    -------
    The Axes. The dotted bar of a random-effects row is the range to expect in a new cohort.
    """
    check_result(result, CoxTables | Pooled, "tl.cox or tl.pool")
    if isinstance(result, CoxTables):
        measure, blocks = "hazard_ratio", _cox_blocks(result, analysis, cohort)
    else:
        measure, blocks = result.measure, _pooled_blocks(result, analysis, cohort)
    name, null = _AXES[measure]
    coloured = [
        (heading, rows.assign(colour=np.where(rows.is_pooled, "k", PALETTE[0]))) for heading, rows in blocks
    ]
    ax = draw_rows(coloured, null, ax, 3)
    ax.set_xlabel(f"{name} (95% interval)")
    if measure in ("hazard_ratio", "oe_ratio"):
        _ratio_axis(ax, pd.concat(rows for _, rows in blocks))
    return ax


def _cox_blocks(result: CoxTables, analysis: str | None, cohort: Any) -> list[tuple[str, pd.DataFrame]]:
    table = result.coefficients
    cohorts, analyses = chosen(table.cohort, cohort), chosen(table.analysis, analysis)
    table = table[
        table.cohort.isin(cohorts) & table.analysis.isin(analyses[-1:] if cohorts[1:] else analyses)
    ]
    names = {name: marked(name, table if name == POOLED else result.cohorts) for name in cohorts}
    table = table.assign(
        estimate=table.hazard_ratio,
        label=table.term + (" vs " + table.reference).where(table.reference != "", ""),
        note=[f"p {p_text(pvalue)}" for pvalue in table.pvalue],
        is_pooled=table.cohort == POOLED,
    )
    if len(cohorts) == 1:
        start = f"{names[cohorts[0]]}, "
        return [(f"{start}{name}", rows) for name, rows in table.groupby("analysis", sort=False)]
    table = table.iloc[np.argsort(pd.factorize(table.covariate)[0], kind="stable")]
    return [
        (f"{label}, {analyses[-1]}", rows.assign(label=rows.cohort.map(names)))
        for label, rows in table.groupby("label", sort=False)
    ]


def _pooled_blocks(result: Pooled, analysis: str | None, cohort: Any) -> list[tuple[str, pd.DataFrame]]:
    rows = result.cohorts[result.cohorts.cohort.isin(chosen(result.cohorts.cohort, cohort))]
    labels = [marked(name, rows.iloc[[at]]) for at, name in enumerate(rows.cohort)]
    notes = ["not pooled" if np.isnan(weight) else f"weight {weight:.0%}" for weight in rows.weight]
    pooled = pooled_rows(result.estimates[result.estimates.n_cohorts > 1])
    table = pd.concat([rows.assign(label=labels, note=notes, is_pooled=False), pooled], ignore_index=True)
    if "analysis" in table:
        table = table[table.analysis.isin(chosen(table.analysis, analysis))]
    words = {"reference": "vs ", "versus": "vs ", "time": "time "}
    headings = [
        ", ".join(
            f"{words.get(key, '')}{row[key]}" for key in result.by if pd.notna(row[key]) and row[key] != ""
        )
        for row in table.to_dict("records")
    ]
    return [(str(name), block) for name, block in table.groupby(np.array(headings), sort=False)]


def _ratio_axis(ax: Axes, rows: pd.DataFrame) -> None:
    """An interval from two cohorts can be so wide that it would leave the rest no room, so it is cut."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    points = np.clip(np.append(rows.estimate.dropna(), 1.0), 1e-100, 1e100)
    ends = rows.reindex(columns=["ci_low", "ci_high", "pi_low", "pi_high"]).to_numpy(float)
    ends = np.append(ends[~np.isnan(ends)], points).clip(
        points.min() / WIDEST_RATIO, points.max() * WIDEST_RATIO
    )
    span = ends.max() / ends.min()
    margin = max(span**0.04, 1.01)
    ax.set(xscale="log", xlim=(ends.min() / margin, ends.max() * margin))
    if span < 4:
        ax.xaxis.set_major_locator(MaxNLocator(5))
    else:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if span < 300 else (1,), numticks=8))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
