from __future__ import annotations

import os
from typing import TYPE_CHECKING

from oncoverse.core.errors import InputError
from oncoverse.core.plotting import label_rows, open_axes

from .._models.base import Model
from .._models.loading import resolve_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_GENES = 200
# From Okabe and Ito's palette, without the colours of the calls.
_GROUPS = {
    "common": ("#009E73", "common to cancer types"),
    "unique": ("#E69F00", "unique to one"),
    "bulk": ("#009E73", "differential in bulk"),
    "variable": ("#E69F00", "variable in cells"),
    "both": ("#CC79A7", "both"),
}


def importance(model: Model | str | os.PathLike[str], *, n_genes: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the most important genes of a model trained by either paper's method.

    Logistic regression is drawn by its coefficients, so that a bar to the right raises the score; boosted
    trees by each gene's share of the gain. Colours say why a gene was chosen.

    Parameters
    ----------
    model
        A model from :func:`oncoverse.malignant.tl.train`, or the path of its file.
    n_genes
        How many to draw, up to 200.
    ax
        Where to draw. By default a new figure.

    Returns
    -------
    The axes.
    """
    from matplotlib.patches import Patch

    table = resolve_model(model).tables.get("importance")
    if table is None:
        raise InputError(
            "This model has no table of importance; those from tl.train with method='scmalignantfinder' or "
            "'sccancer2' do. For any model, pl.genes draws the genes that drove its calls."
        )
    if not 1 <= n_genes <= MAX_GENES:
        raise InputError(f"n_genes must be from 1 to {MAX_GENES}; got {n_genes}.")
    table = table[table.importance > 0].head(n_genes)
    is_signed = "weight" in table

    ax = open_axes(ax, 6.5, 1.5 + 0.22 * len(table))
    colours = [_GROUPS[group][0] for group in table.group]
    ax.barh(range(len(table)), table.weight if is_signed else table.importance, color=colours)
    label_rows(ax, table.gene)
    if is_signed:
        ax.axvline(0, color="0.3", linewidth=0.8)
    ax.set_xlabel(
        "Log-odds of malignancy per count in 10,000" if is_signed else "Share of the trees' total gain"
    )
    handles = [
        Patch(color=colour, label=label)
        for group, (colour, label) in _GROUPS.items()
        if group in set(table.group)
    ]
    ax.legend(
        handles=handles, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0
    )
    return ax
