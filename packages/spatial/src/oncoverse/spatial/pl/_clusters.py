from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from oncoverse.core.plotting import require

from .._colours import category_colours
from .._results import record_of
from .._slides import Slides
from ._canvas import drawn, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def clusters(
    adata: Any,
    *,
    key: str = "cluster",
    n_markers: int = 3,
    library: str | None = None,
    image: bool | str = True,
    library_key: str | None = None,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Map the clusters, with the top markers of each in the legend.

    Parameters
    ----------
    adata, key
        What :func:`~oncoverse.spatial.tl.clusters` wrote to, and its `key_added`.
    n_markers
        How many markers to name for each cluster.
    library, image
        The one slide to draw; and whether to draw the tissue image, or the name of the image to draw.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    ax
        Where to draw a single panel.

    Returns
    -------
    The Axes of a single panel, or else the Figure.
    """
    slides = Slides(adata, table_key, library_key)
    record = record_of(slides.adata, key, "tl.clusters")
    require(slides.adata, "obs", key, "spatial.tl.clusters")
    labels = slides.adata.obs[key].astype("category")
    colours = category_colours(slides.adata, key, labels.cat.categories)
    top = record["markers"].groupby("cluster", observed=True).head(n_markers)
    genes = {name: ", ".join(own.gene) for name, own in top.groupby("cluster", observed=True)}
    maps = panels(slides, library=library, image=image, ax=ax)
    for panel in maps:
        panel.spots(labels, legend=False)
        # Slides clustered alone share no cluster, so each needs its own legend.
        is_alone = not record["params"]["pooled"]
        panel.has_key |= is_alone
        codes = np.unique(labels.cat.codes.to_numpy()[panel.slide.rows if is_alone else slice(None)])
        names = map(str, labels.cat.categories[codes[codes >= 0]])
        panel.legend({": ".join(filter(None, [name, genes.get(name)])): colours[name] for name in names})
    return drawn(maps)
