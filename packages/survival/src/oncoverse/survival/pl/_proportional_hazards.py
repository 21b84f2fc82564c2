"""Draw how each hazard ratio changes with time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from oncoverse.core.colours import PALETTE
from oncoverse.core.errors import InputError

from .._reports.cox import CoxTables
from .._reports.tables import POOLED, check_result, p_text
from ._frames import chosen, marked, panels, say_why, time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def proportional_hazards(
    result: CoxTables,
    *,
    cohort: str | None = None,
    term: str | Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw the scaled Schoenfeld residuals and their trend, which is level if the hazards are proportional.

    Time is stretched so that the events spread evenly. The dashed line is the model's log hazard ratio.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.cox`. Its multivariate model is drawn, if it has one.
    cohort
        One cohort. By default the pooled model, or the only one.
    term
        The terms to draw, as in "age" or "stage: II". By default all.
    ax
        Where to draw a single term.

    Returns
    -------
    Axes for one term, and a Figure with a panel each for several. A p-value is that of the term's covariate.
    """
    check_result(result, CoxTables, "tl.cox")
    *others, name = chosen(result.models.cohort, cohort)
    if others and cohort is not None:
        raise InputError(f"cohort must name one cohort; got {cohort!r}.")
    analysis = result.models.analysis.iloc[-1]
    coefficients, tests, residuals, trends = (
        table[(table.cohort == name) & (table.analysis == analysis)]
        for table in (result.coefficients, result.tests, result.residuals, result.trends)
    )
    cohorts = result.cohorts[result.cohorts.is_pooled if name == POOLED else result.cohorts.cohort == name]
    unit = cohorts.time_unit.iloc[0] if cohorts.time_unit.nunique() == 1 else "unknown"

    def draw(ax: Axes, term: str) -> None:
        fitted, points, trend = (table[table.term == term] for table in (coefficients, residuals, trends))
        if points.empty:
            say_why(ax, fitted.reason)
            return
        size, is_many = time_axis(ax, unit, points.time.max()), len(points) > 500
        dots = {"s": 3 if is_many else 10, "alpha": 0.3 if is_many else 0.6, "rasterized": is_many}
        ax.scatter(points.clock, points.residual, color="0.5", linewidths=0, **dots)  # type: ignore[arg-type]
        ax.fill_between(trend.clock, trend.ci_low, trend.ci_high, color=PALETTE[0], alpha=0.2, linewidth=0)
        ax.plot(trend.clock, trend.log_hazard_ratio, color=PALETTE[0])
        ax.axhline(fitted.log_hazard_ratio.item(), color=PALETTE[5], linestyle="--", linewidth=1)
        ticks = trend.iloc[np.linspace(0, len(trend) - 1, 5).astype(int)].drop_duplicates("clock")
        ax.set_xticks(ticks.clock, [f"{float(f'{time / size:.2g}'):g}" for time in ticks.time])
        ax.set_ylabel("Log hazard ratio")

    pvalues = dict(zip(tests.covariate, map(p_text, tests.ph_pvalue), strict=True))
    covariates = dict(zip(coefficients.term, coefficients.covariate, strict=True))
    start = marked(name, coefficients if name == POOLED else result.cohorts)
    titles = {
        one: f"{start}: {one}, p {pvalues.get(covariates[one], 'n/a')}"
        for one in chosen(coefficients.term, term)
    }
    return panels(titles, draw, ax, (4, 3.1))
