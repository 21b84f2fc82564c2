from __future__ import annotations

from typing import Any

from oncoverse.core.slots import check_new_key, given

from .._borders import Clusters, find_borders, named_clusters
from .._results import write_result
from .._slides import Slides


def boundaries(
    adata: Any,
    cluster_key: str,
    *,
    clusters: Clusters = None,
    min_spots: int = 20,
    key_added: str = "boundaries",
    library_key: str | None = None,
    table_key: str | None = None,
) -> None:
    """Find where clusters touch.

    A spot is on the boundary of two clusters if it is in one and has a neighbour in the other. Each connected
    piece of such spots is one boundary. See :doc:`/spatial_boundaries`.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    cluster_key
        A column of `obs`: clusters, regions or cell types. Spots without a label are on no boundary.
        In a column of region calls, `uncertain` spots take the side of the nearest call.
    clusters
        One cluster, for its boundaries with all others, or several, for those among them. By default, all.
        It is an error if one that is named touches none.
    min_spots
        Pieces with fewer spots than this, both sides together, are dropped.
    key_added
        The name of the results.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.

    Returns
    -------
    Nothing. Writes:

    `obsm["boundaries"]`
        A sparse matrix of spots by boundaries: 1 on the side of `cluster_a`, 2 on that of `cluster_b`.
    `uns["boundaries"]`
        `params`; `boundaries`, a row for each column of that matrix, with `boundary`, `slide`, `cluster_a`,
        `cluster_b`, `n_spots`, `n_a` and `n_b`; `contacts`, a row for each two clusters that touch, which
        counts the pieces kept and dropped; `isolated`, the clusters that touch no other; `n_unlabelled`.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added)
    named = named_clusters(clusters)
    found = find_borders(slides, cluster_key, named, min_spots)
    params = given(cluster_key=cluster_key, clusters=named, min_spots=min_spots)
    write_result(
        slides, "tl.boundaries", key_added, params, found.record(), obsm={key_added: found.sides.tocsr()}
    )
