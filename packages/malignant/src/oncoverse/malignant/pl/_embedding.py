from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from oncoverse.core.errors import InputError

from .._calls import COLOURS, MALIGNANT, NORMAL
from ._common import Result, add_legend, open_axes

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
    obsm = result.adata.obsm
    found = [name for name in (basis, f"X_{basis}") if name in obsm and np.ndim(obsm[name]) == 2]
    if not found or obsm[found[0]].shape[1] < 2:
        raise InputError(
            f"obsm has no embedding {basis!r}; it has {list(obsm)}. Run scanpy.tl.umap, or pass basis=."
        )
    if color not in ("call", "score"):
        raise InputError(f"color={color!r} is not known. Use 'call' or 'score'.")
    # A fixed shuffle keeps the last sample from covering the others.
    order = np.random.default_rng(0).permutation(len(result.codes))
    x, y = np.asarray(obsm[found[0]])[order, :2].T

    ax = open_axes(ax, 5, 4.6)
    points = ax.scatter(x, y, s=size or np.clip(12_000 / len(x), 0.5, 20), linewidths=0, rasterized=True)
    if color == "call":
        points.set_facecolor(to_rgba_array([*COLOURS, "black"])[result.codes[order]])  # type: ignore[arg-type]
        add_legend(ax)
    else:
        ramp = LinearSegmentedColormap.from_list("malignancy", [COLOURS[NORMAL], "0.85", COLOURS[MALIGNANT]])
        points.set(array=result.scores[order], cmap=ramp.with_extremes(bad="black"), clim=(0, 1))
        ax.figure.colorbar(points, ax=ax, label="Probability of malignancy", shrink=0.7)
    name = basis.removeprefix("X_").upper()
    ax.set(xticks=[], yticks=[], xlabel=f"{name} 1", ylabel=f"{name} 2")
    return ax
