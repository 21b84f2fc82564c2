from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from oncoverse.core.errors import InputError
from oncoverse.core.plotting import find_embedding, open_axes, scatter_cells

from .._calls import COLOURS, MALIGNANT, NORMAL
from ._common import Result, add_legend

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def embedding(
    adata: AnnData,
    basis: str = "umap",
    *,
    color: Literal["call", "score"] = "call",
    key: str = "malignancy",
    size: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the calls or the scores on an embedding that the object already has.

    Parameters
    ----------
    adata, key, ax
        As in :func:`scores`.
    basis
        A key of `obsm`, with or without its `X_`.
    color
        `"call"` or `"score"`. Cells without a score are black.
    size
        The area of a point. By default it suits the number of cells.
    """
    from matplotlib.colors import LinearSegmentedColormap, to_rgba_array

    result = Result(adata, key)
    places = find_embedding(result.adata, basis)
    if color not in ("call", "score"):
        raise InputError(f"color={color!r} is not known. Use 'call' or 'score'.")

    ax = open_axes(ax, 5, 4.6)
    points, order = scatter_cells(ax, places, basis, size)
    if color == "call":
        points.set_facecolor(to_rgba_array([*COLOURS, "black"])[result.codes[order]])  # type: ignore[arg-type]
        add_legend(ax)
    else:
        ramp = LinearSegmentedColormap.from_list("malignancy", [COLOURS[NORMAL], "0.85", COLOURS[MALIGNANT]])
        points.set(array=result.scores[order], cmap=ramp.with_extremes(bad="black"), clim=(0, 1))
        ax.figure.colorbar(points, ax=ax, label="Probability of malignancy", shrink=0.7)
    return ax
