from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from oncoverse.core.colours import endless_palette
from oncoverse.core.plotting import open_axes, plain_legend, say

from .._results import of_library, record_of
from .._spatialdata import table_of
from ._effects import chosen_keys

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS, _SHOWN, _MOST = 3, 6, 60
_MIN_BAND = 5


def gradients(
    adata: Any,
    keys: str | Sequence[str] | None = None,
    *,
    key: str = "gradients",
    library: str | None = None,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw profiles along the distance to the tumour's boundary: a panel a key, and a line a slide.

    Bands of under 5 spots are not drawn.

    Parameters
    ----------
    adata, table_key, key
        What :func:`oncoverse.spatial.tl.gradients` was run on, and its `key_added`.
    keys
        The genes, sets or columns to draw. By default the six with the lowest p-values, or one with `ax`.
    library, ax
        One slide to draw, and where to draw one key.

    Returns
    -------
    The Axes, or the Figure for several keys.
    """
    import matplotlib.pyplot as plt

    record = record_of(table_of(adata, table_key), key, "tl.gradients")
    trends, profiles = (
        of_library(record[name], library, record["slides"].slide) for name in ("trends", "profiles")
    )
    is_pooled = trends.slide.nunique() > 1
    tests = record["pooled"] if is_pooled else trends
    if keys is None:
        keys = tests.key[tests.key.isin(profiles.key)].head(_SHOWN if ax is None else 1).tolist()
    if not len(profiles) or not len(keys):
        reasons = ", ".join(of_library(record["slides"], library, record["slides"].slide).status.unique())
        say(
            ax := open_axes(ax, 4, 3),
            f"There are no gradients ({reasons.replace('tested', 'too few values')}).",
        )
        return ax
    keys, axes = chosen_keys(trends, keys, _MOST if ax is None else 1), [ax]
    if ax is None:
        n_columns, n_rows = min(len(keys), _COLUMNS), -(-len(keys) // _COLUMNS)
        figure = plt.figure(figsize=(3.4 * n_columns + 1.2 * is_pooled, 2.8 * n_rows), layout="constrained")
        axes = [figure.add_subplot(n_rows, n_columns, place + 1) for place in range(len(keys))]
    colours = dict(zip(profiles.slide.unique(), endless_palette(), strict=False))
    # The record outlives a subset, so its one line need not be of the slide that is left.
    source = f"{next(iter(colours))}\n" if len(colours) == 1 < len(record["slides"]) else ""
    qvalues = dict(zip(tests.key, tests.qvalue, strict=True))
    measures = dict(zip(trends.key, trends.measure, strict=True))
    for name, own in zip(keys, axes, strict=True):
        ax = open_axes(own, 0, 0)
        _profile(ax, profiles[(profiles.key == name) & (profiles.n >= _MIN_BAND)], colours)
        verdict = "not tested" if pd.isna(qvalues.get(name)) else f"q = {qvalues[name]:.2g}"
        ax.set_title(
            f"{source}{name} ({'pooled, ' * is_pooled}{verdict})", parse_math=False, fontsize="medium"
        )
        ax.set(xlabel=f"Distance outside ({record['unit']})", ylabel=f"Mean {measures[name]}")
    assert ax is not None
    if 1 < len(colours) <= 20:
        handles = [plt.Line2D([], [], color=colour) for colour in colours.values()]
        holder: Any = ax if len(keys) == 1 else ax.figure
        place = "best" if len(keys) == 1 else "outside right upper"
        plain_legend(holder, handles, colours, loc=place)
    return ax if len(keys) == 1 else ax.figure.figure


def _profile(ax: Axes, bands: pd.DataFrame, colours: dict[str, str]) -> None:
    for slide, own in bands.groupby("slide", observed=True):
        ax.plot(own.distance, own["mean"], "o-", ms=3, color=colours[str(slide)])
    left, right = ax.get_xlim()
    ax.axvspan(min(left, 0), 0, color="0.94", lw=0, zorder=0)
    if left < 0:
        ax.text(0.02, 0.02, "tumour", transform=ax.transAxes, color="0.45", fontsize="small")
    ax.set_xlim(left, right)
