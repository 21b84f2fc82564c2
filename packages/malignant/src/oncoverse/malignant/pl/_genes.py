from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oncoverse.core.errors import InputError
from oncoverse.core.plotting import label_rows, open_axes

from .._calls import COLOURS, MALIGNANT, NORMAL
from ._common import Result, add_legend

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def genes(adata: AnnData, *, n_genes: int = 20, key: str = "malignancy", ax: Axes | None = None) -> Axes:
    """Draw the genes that drove the calls.

    A bar is a gene's share of the gap in log-odds between the average malignant call and the average normal
    call, among the cells that `classify` was run on. It explains the model; it is no test of expression.

    Parameters
    ----------
    adata, key, ax
        As in :func:`scores`.
    n_genes
        How many to draw, up to 200.
    """
    record = Result(adata, key).record
    if "genes" not in record:
        raise InputError(
            f"uns[{key!r}] is gone, as it is after concatenating. Run malignant.tl.classify again."
        )
    if n_genes < 1:
        raise InputError(f"n_genes must be 1 or more; got {n_genes}.")
    table = record["genes"].head(n_genes).sort_values("contribution", ascending=False)
    first, _, second = record["genes_contrast"].partition(" against ")

    ax = open_axes(ax, 6.5, 1.5 + 0.22 * len(table))
    colours = np.where(table.log_difference > 0, COLOURS[MALIGNANT], COLOURS[NORMAL])
    ax.barh(range(len(table)), table.contribution, color=colours.tolist())
    ax.axvline(0, color="0.3", linewidth=0.8)
    label_rows(ax, table.gene)
    ax.set_xlabel(f"Contribution to the log-odds of malignancy,\n{first} against {second}")
    add_legend(ax, [f"higher in {first}", f"higher in {second}"])
    return ax
