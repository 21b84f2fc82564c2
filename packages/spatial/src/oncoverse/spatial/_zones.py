"""The tumour's outline on the neighbour graph, and the signed distance to it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ._layout import FIRST_RING, tree_of
from ._regions import distance_to
from ._slides import Slides, pieces_of

Mask = NDArray[np.bool_]
ZONES = ("core", "inner margin", "outer margin", "distant")
ZONE_COLOURS = ("#D55E00", "#F3B98B", "#A5D3EE", "#0072B2")
REACH = 2.5  # In margin widths: how far gradients look by default.
SMALLEST_NEST = 20  # In cells or small bins.
_SMOOTHING_STEPS = 4


def tumour_side(slides: Slides, is_tumour: Mask, is_unknown: Mask) -> Mask:
    """Put each unknown spot on the side of the nearest known one, and outside if both are as near."""
    if not is_unknown.any():
        return is_tumour
    outside = np.nan_to_num(distance_to(slides, ~is_tumour & ~is_unknown), nan=np.inf)
    return distance_to(slides, is_tumour) < outside * (1 - 1e-9)


def tidied(slides: Slides, is_inside: Mask, min_size: NDArray[np.integer]) -> Mask:
    """Where `min_size` is over 1, follow the neighbourhood's majority, then drop small nests and holes."""
    if np.all(min_size <= 1):
        return is_inside
    graph, share = slides.graph, is_inside.astype(np.float32)
    reach = np.diff(graph.indptr).astype(np.float32) + 1
    for _ in range(_SMOOTHING_STEPS):
        share = (graph @ share + share) / reach
    is_inside = np.where(min_size > 1, share > 0.5, is_inside)
    nests = pieces_of(graph, is_inside) + 1
    is_inside &= np.bincount(nests)[nests] >= min_size
    gaps = pieces_of(graph, ~is_inside) + 1
    is_hole = np.bincount(gaps, graph @ is_inside.astype(np.float32)) > 0  # A detached scrap is no hole.
    return is_inside | (is_hole[gaps] & (np.bincount(gaps)[gaps] < min_size))


def signed_distances(slides: Slides, is_inside: Mask) -> NDArray[np.float64]:
    """Measure to the nearest midpoint of an edge from inside to outside. Inside is negative."""
    edges = slides.graph.tocoo()
    is_crossing = is_inside[edges.row] & ~is_inside[edges.col]
    ends = np.stack([edges.row[is_crossing], edges.col[is_crossing]])
    # A user's graph may reach past the first ring, and such an edge is not cut in half by the boundary.
    lengths, shortest = np.linalg.norm(np.subtract(*slides.xy[ends]), axis=1), np.full(len(is_inside), np.inf)
    np.minimum.at(shortest, ends.ravel(), np.tile(lengths, 2))
    ends = ends[:, lengths <= FIRST_RING * shortest[ends].min(axis=0)]
    distances = np.full(len(is_inside), np.nan)
    for number, slide in enumerate(slides):
        if len(outline := slides.xy[ends[:, slides.libraries.codes[ends[0]] == number]].mean(axis=0)):
            distances[slide.rows] = tree_of(outline).query(slide.xy)[0] * slides.scale(slide)
    distances[~slides.in_tissue] = np.nan
    return np.where(is_inside, -distances, distances)
