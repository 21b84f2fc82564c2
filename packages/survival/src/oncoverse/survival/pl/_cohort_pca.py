"""Cohorts in their principal components."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from oncoverse.core.colours import endless_palette
from oncoverse.core.errors import InputError
from oncoverse.core.plotting import open_axes, plain_legend, point_size

from .._reports.tables import check_result
from ..tl._cohort_pca import CohortPCA

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


TITLES = {"genes": "Genes", "pairs": "Gene pairs", "standardised": "Genes standardised within cohort"}


def cohort_pca(result: CohortPCA, *, view: str | None = None, ax: Axes | None = None) -> Axes | Figure:
    """Draw the samples in their first two principal components, coloured by cohort.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.cohort_pca`.
    view
        "genes", "pairs" or "standardised". By default each in a panel, or "genes" if `ax` is given.
    ax
        The axes to draw one view on.

    Returns
    -------
    The figure of the panels, or the axes of one view.
    """
    check_result(result, CohortPCA, "tl.cohort_pca")
    views = list(result.variance.view)
    if view is not None and view not in views:
        raise InputError(
            f"view must be one of {views}; got {view!r}. Pairs need two cohorts of expression levels."
        )
    if view is not None or ax is not None:
        return _draw(result, view or "genes", open_axes(ax, 5.5, 4), has_legend=True)
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, len(views), figsize=(1 + 3.8 * len(views), 3.9), layout="constrained")
    for one, panel in zip(views, panels, strict=True):
        _draw(result, one, open_axes(panel, 0, 0), has_legend=one == views[-1])
    return figure


def _draw(result: CohortPCA, view: str, ax: Axes, *, has_legend: bool) -> Axes:
    colours = dict(zip(result.scores.cohort.unique(), endless_palette(), strict=False))
    # A fixed shuffle keeps the last cohort from covering the others.
    own = result.scores[result.scores.view == view].sample(frac=1, random_state=0)
    shares: Any = result.variance.set_index("view").loc[view]
    ax.scatter(own.PC1, own.PC2, s=point_size(3 * len(own)), c=list(own.cohort.map(colours)), linewidths=0)
    ax.set(xlabel=f"PC1 ({shares.PC1:.0%})", ylabel=f"PC2 ({shares.PC2:.0%})")
    ax.set_title(f"{TITLES[view]}\nCohort explains {shares.cohort:.0%} of the variance", fontsize="medium")
    if has_legend:
        marks = [ax.plot([], [], "o", color=colour)[0] for colour in colours.values()]
        plain_legend(ax, marks, colours, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
