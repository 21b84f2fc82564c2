from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oncoverse.core.errors import InputError
from oncoverse.core.plotting import label_columns, label_rows, open_axes, with_sizes

from .._references.base import Reference
from ._common import FONT_SIZE, add_colour_bar, write_in_cells

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def confusion(reference: Reference, *, ax: Axes | None = None) -> Axes:
    """Draw the calls that each label's cells got in cross-validation.

    Parameters
    ----------
    reference
        What :func:`~oncoverse.subtype.tl.train` returned, given `folds` or `sample_key`.
    ax
        Where to draw. By default a new figure.

    Returns
    -------
    The Axes. Each row sums to 100%; shares that round to 0 are not written.
    """
    if not isinstance(reference, Reference) or "confusion" not in reference.tables:
        raise InputError(
            "Give a reference that was cross-validated: subtype.tl.train(adata, label_key, folds=5), or with "
            "sample_key."
        )
    table, pooled = reference.tables["confusion"], reference.tables["validation"].iloc[0]
    labels, calls = table.label.unique(), table.called.unique()
    counts = table.n_cells.to_numpy().reshape(len(labels), len(calls))
    percent = 100 * counts / counts.sum(axis=1, keepdims=True)

    margin, side = 0.065 * max(map(len, calls)), max(0.27 * len(calls), 2.6)
    ax = open_axes(ax, side + margin + 1.8, side + margin + 0.8)
    image = ax.imshow(percent, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
    texts = (f"{share:.0f}" if share > 0.5 else "" for share in np.ravel(percent))
    write_in_cells(ax, image, percent, texts, FONT_SIZE)
    label_rows(ax, with_sizes(labels, counts.sum(axis=1)), fontsize=FONT_SIZE)
    label_columns(ax, calls, rotation=90, fontsize=FONT_SIZE)
    ax.set(xlabel="Call", ylabel="Label (cells)")
    ax.spines[:].set_visible(False)
    figures = f"Accuracy {pooled.accuracy:.2f}, kappa {pooled.kappa:.2f}, macro-F1 {pooled.macro_f1:.2f}"
    ax.set_title(f"Held-out {pooled.held_out}\n{figures}", fontsize=FONT_SIZE + 1)
    add_colour_bar(ax, image, "Cells of the label (%)")
    return ax
