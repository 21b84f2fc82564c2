"""Draw the perturbations that most oppose the genes of high risk."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncoverse.core.colours import PALETTE
from oncoverse.core.errors import InputError
from oncoverse.core.options import check_sizes
from oncoverse.core.plotting import label_rows, open_axes, say

from .._input.cells import column_of
from .._reports.reversal import Reversal
from .._reports.tables import FDR, check_result, p_text
from ._frames import MAX_ROWS, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def reversal(result: Reversal, *, groupby: str | None = None, n: int = 15, ax: Axes | None = None) -> Axes:
    """Draw the most opposed perturbations, in colour where the FDR is below 0.05, or count them by class.

    Parameters
    ----------
    result
        From :func:`oncoverse.survival.tl.reversal`.
    groupby
        A column that came with the perturbations, such as their mechanism. Each of its classes then gets a
        bar for its number of reversing perturbations, beside its number in the whole table.
    n
        The number of bars.
    ax
        Where to draw.

    Returns
    -------
    The Axes.
    """
    check_result(result, Reversal, "tl.reversal")
    check_sizes(1, n=n)
    if (table := result.perturbations).empty:
        raise InputError("The result has only lists of genes. Give tl.reversal a table of perturbations.")
    bars: pd.Series
    if groupby is None:
        top = table[table.connectivity < 0].head(min(n, MAX_ROWS))
        bars, label = pd.Series(top.normalised.to_numpy(), top.perturbation), "Normalised connectivity"
        notes = [f"q {p_text(qvalue)}" for qvalue in top.qvalue]
        colours = np.where(top.qvalue < FDR, PALETTE[0], "0.7").tolist()
    else:
        sizes = column_of(table, groupby, "groupby").value_counts().to_dict()
        counts = result.reversing[groupby].value_counts()
        bars, label = counts[counts > 0].head(min(n, MAX_ROWS)), f"Reversing perturbations (FDR < {FDR})"
        notes, colours = [f"{count:,} of {sizes[name]:,}" for name, count in bars.items()], [PALETTE[0]]
    names = [shortened(str(name), 50) for name in bars.index]
    ax = open_axes(ax, 4.8 + 0.075 * max(map(len, names), default=0), 1.2 + 0.24 * max(len(bars), 4))
    ax.bar_label(ax.barh(range(len(bars)), bars, color=colours or None), notes, padding=3, fontsize="small")
    ax.margins(x=0.25)
    ax.locator_params(axis="x", integer=groupby is not None)
    ax.set_xlabel(label)
    label_rows(ax, names, fontsize="small")
    if bars.empty:
        say(ax, "No perturbation reverses the signature.")
    return ax
