"""Draw how well a score predicts response to immunotherapy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from oncoverse.core.colours import PALETTE
from oncoverse.core.plotting import plain_legend, with_sizes

from .._immune.results import Immunotherapy
from .._reports.tables import check_result, stated, with_limits
from ._by_group import GROUP_COLOURS, check_kind, draw_boxes, with_coverage
from ._frames import chosen, cohort_panels, colours_of, draw_rows, marked, say_why

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def immunotherapy(
    result: Immunotherapy,
    *,
    kind: Literal["auroc", "roc", "scores", "rates"] = "auroc",
    predictor: str | Sequence[str] | None = None,
    cohort: str | Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw a score against response. A cohort that trained the model is marked so.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.immunotherapy`.
    kind
        `"auroc"` draws each predictor's AUROC with its 95% interval, and `"roc"` their curves. `"scores"`
        draws the score of responders and of the others, and `"rates"` the response rate of each group.
    predictor
        Those to draw as areas or curves. By default all.
    cohort
        The cohorts to draw. By default all.
    ax
        Where to draw the areas, or a single cohort.

    Returns
    -------
    Axes for the areas or for one cohort, and a Figure with a panel each for several.
    """
    check_result(result, Immunotherapy, "tl.immunotherapy")
    check_kind(kind, ("auroc", "roc", "scores", "rates"))
    areas = result.auroc[result.auroc.predictor.isin(chosen(result.auroc.predictor, predictor))]
    colours = colours_of(result.auroc.predictor)
    if kind == "auroc":
        is_score = areas.predictor == result.score
        rows = areas.assign(
            label=with_coverage(areas.predictor, areas),
            estimate=areas.auroc,
            colour=np.where(is_score, PALETTE[0], "0.4"),
            role=areas.role.where(is_score, ""),  # The signatures were not trained with it.
            note=[f"n = {n:,.0f}" for n in areas.n],
            is_pooled=False,
        )
        names = chosen(result.cohorts.cohort, cohort)
        ax = draw_rows(
            [(marked(name, result.cohorts), rows[rows.cohort == name]) for name in names], 0.5, ax, 2
        )
        ax.set_xlabel("AUROC (95% interval)")
        return ax

    def draw(ax: Axes, name: str) -> None:
        described = result.cohorts[result.cohorts.cohort == name]
        if name not in set(result.auroc.cohort):
            say_why(ax, described.reason)
        elif kind == "roc":
            _curves(ax, areas[areas.cohort == name].dropna(subset="auroc"), result, colours)
        elif kind == "scores":
            _scores(ax, result, name)
        else:
            _rates(ax, result.rates[result.rates.cohort == name], described.pvalue.item(), result.score)

    return cohort_panels(result.cohorts, cohort, draw, ax, (7.6, 4.2) if kind == "roc" else (3.6, 3.8))


def _curves(ax: Axes, areas: pd.DataFrame, result: Immunotherapy, colours: dict[str, str]) -> None:
    lines = []
    for cohort, name in zip(areas.cohort, areas.predictor, strict=True):
        curve = result.roc[(result.roc.cohort == cohort) & (result.roc.predictor == name)]
        style = {"linewidth": 2.2, "zorder": 3} if name == result.score else {"linewidth": 1}
        lines += ax.plot(curve.false_positive_rate, curve.true_positive_rate, color=colours[name], **style)
    ax.plot([0, 1], [0, 1], ":", color="0.6", linewidth=1)
    ax.set(xlabel="Share of non-responders called", ylabel="Share of responders called")
    names = map(
        "{}\n{}".format, with_coverage(areas.predictor, areas), with_limits(areas, "auroc", 2), strict=True
    )
    plain_legend(ax, lines, names, loc="center left", bbox_to_anchor=(1, 0.5))


def _scores(ax: Axes, result: Immunotherapy, cohort: str) -> None:
    patients = result.samples[result.samples.cohort == cohort]
    values = [patients.score[patients.response == how] for how in ("response", "non-response")]
    draw_boxes(ax, values, [0, 1], "0.92", widths=0.6, showfliers=False)
    random = np.random.default_rng(0)
    for place, (own, colour) in enumerate(zip(values, PALETTE[2:], strict=False)):
        x = place + random.uniform(-0.2, 0.2, len(own))
        ax.scatter(x, own, s=9, color=colour, linewidths=0, zorder=2, rasterized=len(own) > 2000)
    ax.set_xticks([0, 1], with_sizes(("Response", "No response"), map(len, values)))
    ax.set_ylabel(result.score, parse_math=False)
    own_row = result.auroc[result.auroc.cohort == cohort].iloc[0]
    ax.set(xlim=(-0.6, 1.6), xlabel=f"Rank-sum {stated('p', own_row.pvalue)}")


def _rates(ax: Axes, rates: pd.DataFrame, pvalue: float, score: str) -> None:
    ax.bar([0, 1], 100 * rates.rate, 0.6, color=rates.group.map(GROUP_COLOURS))
    ax.vlines([0, 1], 100 * rates.ci_low, 100 * rates.ci_high, color="black", linewidth=1)
    ax.set_xticks(
        [0, 1], list(map("{}\n{:,} of {:,}".format, rates.group, rates.n_responders, rates.n, strict=True))
    )
    ax.set(xlim=(-0.6, 1.6), ylim=(0, None), ylabel="Responders (%, 95% interval)")
    ax.set_xlabel(f"{score}; Fisher's {stated('p', pvalue)}", parse_math=False)
