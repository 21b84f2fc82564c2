"""P-values along the genome."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from mudata import MuData

from oncoverse.core.plotting import open_axes

from .._calls import elements_of
from .._slots import genome_of
from . import _parts

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def manhattan(
    mdata: MuData,
    *,
    types: str | Iterable[str] | None = None,
    fdr: float = 0.05,
    n_labels: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw each element's p-value at its place in the genome, with the hits coloured by type.

    Parameters
    ----------
    mdata
        After :func:`~oncoverse.bmr.tl.burden_test`, with coordinates.
    types
        The types of element to draw. By default, all.
    fdr
        Elements with a smaller q-value are hits.
    n_labels
        How many of the best hits to name.
    ax
        The Axes to draw on.
    """
    table = _parts.with_significance(elements_of(mdata, "burden_test", types))
    genome = genome_of(mdata)
    drawn, place = np.unique(genome.codes(table["chrom"]), return_inverse=True)
    edges = np.concatenate([[0], np.cumsum(genome.sizes[drawn])])
    table["x"] = edges[place] + (table["start"].to_numpy(float) + table["end"].to_numpy(float)) / 2
    hits = _parts.hits_of(table, fdr, n_labels)

    ax = open_axes(ax, 10, 4)
    for parity, grey in enumerate(("0.55", "0.75")):
        own = table[place % 2 == parity]
        _parts.dots(ax, own["x"], own["y"], grey)
    entries = _parts.mark(ax, hits, n_labels)
    if len(hits):
        line = ax.axhline(hits["y"].min(), color="0.3", linewidth=0.6, linestyle=":")
        entries[f"Last hit at\nFDR {fdr:g}"] = line

    from ._ticks import name_where_they_fit

    names = [genome.chroms[chrom].removeprefix("chr") for chrom in drawn]
    name_where_they_fit(ax, (edges[:-1] + edges[1:]) / 2, names)
    ax.set(xlim=(-0.01 * edges[-1], 1.01 * edges[-1]), xlabel="Chromosome")
    _parts.significance_axis(ax, table["y"].max(), "$-\\log_{10} p$")
    _parts.legend(ax, entries)
    return ax
