from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.expression import rna_of
from oncoverse.core.options import listed
from oncoverse.core.placing import place_names, settle_layout
from oncoverse.core.plotting import (
    check_drawable,
    find_embedding,
    open_axes,
    point_size,
    require,
    scatter_cells,
)
from oncoverse.core.slots import MISSING, members

from .._colours import distinct_colours, label_colours
from .._label_columns import read_labels, read_reference, reference_columns
from .._names import UNKNOWN
from ._common import FONT_SIZE

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 36
MAX_NAMES = 70
_CELLS_TRIED = 300


def embedding(
    adata: AnnData,
    labels: str | Sequence[str] | None = None,
    *,
    lineage: str | None = None,
    basis: str = "umap",
    min_cells: int = 3,
    size: float | None = None,
    key: str = "tme",
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw the labels of several references side by side, on an embedding that the object already has.

    Parameters
    ----------
    adata
        An object that :func:`~oncoverse.subtype.tl.annotate` has run on.
    labels
        Up to 36 references or columns of `obs`, one a panel. By default each reference that labels any of the
        cells drawn.
    lineage
        Draw only the cells of this lineage, which gives their names more room and more distinct colours.
    basis
        A key of `obsm`, with or without its `X_`.
    min_cells
        A label with fewer cells is drawn but not named. Only the 70 largest of a panel are named.
    size
        The area of a point. By default it suits the number of cells.
    key
        The `key_added` given to `annotate`.
    ax
        As many Axes as there are panels. By default a new figure.

    Returns
    -------
    The Figure. Unknown cells are grey, and cells outside a reference's lineages are paler.
    """
    adata = rna_of(adata)
    if labels is None:
        require(adata, "obsm", f"{key}_labels", "subtype.tl.annotate")
    places = find_embedding(adata, basis)
    is_drawn = np.isfinite(places).all(axis=1)
    if lineage is not None:
        lineages = read_labels(adata, f"{key}_lineage", key, "The column of lineages")
        if lineage not in lineages.categories:
            raise InputError(
                f"No cell is of the lineage {lineage!r}. Use one of {lineages.categories.tolist()}."
            )
        is_drawn &= lineages == lineage
    if labels is None:
        panels = {name: read_reference(adata, key, name)[is_drawn] for name in reference_columns(adata, key)}
    else:
        panels = {name: read_labels(adata, name, key, "labels")[is_drawn] for name in listed(labels)}
    panels = {name: own for name, own in panels.items() if labels is not None or (own != MISSING).any()}
    if not 1 <= len(panels) <= MAX_PANELS:
        raise InputError(f"There are {len(panels)} panels to draw. Name 1 to {MAX_PANELS} columns in labels.")
    places = places[is_drawn]
    for own in panels.values():
        check_drawable(len(places), len(own.categories))

    named = [_to_name(own, min_cells) for own in panels.values()]
    axes = _open_panels(ax, len(panels), np.clip(1.15 * np.sqrt(max(map(len, named))), 4.2, 9))
    palettes = []
    for panel, (name, own) in zip(axes, panels.items(), strict=True):
        palettes.append(_draw_cells(open_axes(panel, 0, 0), places, own, basis, size, lineage is not None))
        panel.set_title(name, fontsize="medium", parse_math=False)
    settle_layout(axes[0])
    for panel, own, codes, colours in zip(axes, panels.values(), named, palettes, strict=True):
        cells = members(own.codes, len(own.categories))
        centres = np.reshape([_densest(places[cells[code]]) for code in codes], (-1, 2))
        place_names(
            panel,
            centres,
            own.categories[codes].tolist(),
            colours[codes].tolist(),
            size=FONT_SIZE - 1,
        )
    return axes[0].figure.figure


def _to_name(labels: pd.Categorical, min_cells: int) -> NDArray[np.intp]:
    sizes = labels.value_counts().to_numpy() * ~labels.categories.isin([UNKNOWN, MISSING])
    return np.argsort(-sizes, kind="stable")[: min(np.sum(sizes >= max(min_cells, 1)), MAX_NAMES)]


def _open_panels(ax: Any, n_panels: int, side: float) -> list[Axes]:
    if ax is not None:
        if len(axes := list(np.ravel(ax))) != n_panels:
            raise InputError(
                f"There are {n_panels} panels, and ax holds {len(axes)} Axes. Give one for each."
            )
        return axes
    import matplotlib.pyplot as plt

    n_rows = -(-n_panels // 4)
    n_columns = -(-n_panels // n_rows)
    figure = plt.figure(figsize=(side * n_columns, side * n_rows), layout="constrained")
    return [figure.add_subplot(n_rows, n_columns, place + 1) for place in range(n_panels)]


def _draw_cells(
    ax: Axes,
    places: NDArray[np.floating],
    labels: pd.Categorical,
    basis: str,
    size: float | None,
    is_one_lineage: bool,
) -> NDArray[np.str_]:
    """Gives the colour of each label."""
    from matplotlib.colors import to_rgba_array

    # The largest labels get the colours that differ most.
    largest = np.argsort(-labels.value_counts().to_numpy(), kind="stable")
    chosen = (distinct_colours if is_one_lineage else label_colours)(labels.categories[largest])
    colours, is_missing = np.array(chosen)[np.argsort(largest)], labels == MISSING
    size = size or point_size(len(places))
    for cells in (is_missing, ~is_missing):  # Cells without a label go beneath.
        if cells.any():
            points, order = scatter_cells(ax, places[cells], basis, size)
            points.set_facecolor(to_rgba_array(colours.tolist())[labels.codes[cells][order]])
    return colours


def _densest(places: NDArray[np.floating]) -> NDArray[np.floating]:
    """Find a cell in the thick of a label. The median of a label in two clusters can lie between them."""
    places = places[:: -(-len(places) // _CELLS_TRIED)]
    distances = np.sort(np.linalg.norm(places[:, None] - places, axis=2), axis=1)
    return places[distances[:, : len(places) // 3 + 2].sum(axis=1).argmin()]
