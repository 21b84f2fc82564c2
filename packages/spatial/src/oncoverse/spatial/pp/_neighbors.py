from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._results import write_result
from .._slides import GRAPH_KEY, GRAPH_RECORD, Slides, symmetric_graph


def neighbors(adata: Any, *, library_key: str | None = None, table_key: str | None = None) -> None:
    """Store the neighbour graph, so that later tools, and squidpy, need not build it.

    Hexagonal grids get six neighbours and square ones four. Scattered cells get the edges of a Delaunay
    triangulation, less those over 3.5 times the usual length. No edge joins two slides.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.

    Returns
    -------
    Nothing. Writes:

    `obsp["spatial_connectivities"]`
        The graph, where squidpy keeps it. One that is there is replaced, with squidpy's distances.
    `uns["spatial_graph"]`
        `params`; `slides`, a table of each slide's `layout`, and its `spacing` in `unit`.
    """
    slides = Slides(adata, table_key, library_key)
    graph = symmetric_graph(slides.touching_pairs(), slides.adata.n_obs)
    places = slides.xy @ [1, 1j]
    lengths = abs(np.repeat(places, np.diff(graph.indptr)) - places[graph.indices])
    table = pd.DataFrame(
        [
            (one.name, len(one.rows), one.layout.kind, one.layout.spacing * slides.scale(one))
            for one in slides
        ],
        columns=["slide", "n_spots", "layout", "spacing"],
    )
    write_result(slides, "pp.neighbors", GRAPH_RECORD, {}, {"slides": table, "unit": slides.unit})
    slides.adata.obsp[GRAPH_KEY] = sparse.csr_matrix(graph)
    slides.adata.obsp["spatial_distances"] = sparse.csr_matrix(
        (lengths, graph.indices, graph.indptr), graph.shape, copy=True
    )
