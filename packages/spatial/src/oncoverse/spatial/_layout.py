"""How the spots of one slide are laid out, and which of them touch."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import Delaunay, KDTree, QhullError

Points = NDArray[np.float64]
Kind = Literal["hexagonal", "square", "irregular"]

# Between the first ring of a square grid, at 1, and its diagonals, at 1.41, with room for misprinted spots.
FIRST_RING = 1.22
# An edge of the triangulation this many times the usual length spans a gap in the tissue.
LONGEST_EDGE = 3.5
_FEW_PROBES, _PROBES = 250, 2000


class Layout(NamedTuple):
    """`spacing` is the usual distance between neighbours. `grid` holds a lattice's spots, 1 apart.

    Two grids a little apart also have one nearest distance, but each spot has only one neighbour at it: they
    are no `is_full_grid`.
    """

    kind: Kind
    spacing: float
    grid: Points | None
    is_full_grid: bool = False


def tree_of(points: Points) -> KDTree:
    return KDTree(points, balanced_tree=False, compact_nodes=False)  # Several times quicker to build.


def find_layout(xy: Points) -> Layout:
    """Tell lattices from scattered cells."""
    if len(xy) < 2:
        return Layout("irregular", 1.0, None)
    tree, order = tree_of(xy), np.random.default_rng(0).permutation(len(xy))
    for n_probes in (_FEW_PROBES, _PROBES):
        distances = tree.query(xy[order[:n_probes]], min(9, len(xy)))[0][:, 1:]
        low, typical = np.quantile(distances[:, 0], [0.05, 0.5])
        if typical < 1.001 * low:  # A few spots show an exact lattice.
            break
    if typical >= 1.2 * low:
        return Layout("irregular", float(np.median(distances[:, :6])), None)
    spacing = float(np.median(distances[distances < 1.3 * typical]))
    n_touching, n_within_diagonal = (np.sum(distances < reach * spacing) for reach in (FIRST_RING, 1.57))
    is_hexagonal = n_within_diagonal < 1.1 * n_touching and np.any(distances[:, 4:5] < FIRST_RING * spacing)
    return Layout(
        "hexagonal" if is_hexagonal else "square",
        spacing,
        xy / spacing,
        bool(n_touching > 2.5 * len(distances)),
    )


def printed_layout(xy: Points, positions: Points) -> Layout | None:
    """Trust an array's columns and rows only if the coordinates are a turned and scaled copy of them."""
    if len(xy) < 4 or not np.isfinite(positions).all() or np.any(positions % 1):
        return None
    # Visium numbers the columns of each row in steps of two.
    is_hexagonal = np.ptp(positions.sum(axis=1) % 2) == 0
    grid = positions * ([0.5, np.sqrt(0.75)] if is_hexagonal else 1.0)
    design = np.column_stack([grid - grid.mean(axis=0), np.ones(len(grid))])
    fit, _, rank, _ = np.linalg.lstsq(design, xy, rcond=None)
    spacing = float(np.linalg.norm(fit[:2], axis=1).mean())
    if rank < 3 or np.linalg.norm(design @ fit - xy, axis=1).max() > 0.5 * spacing:
        return None
    nearest = np.median(tree_of(grid).query(grid[:_PROBES], [2])[0])
    return Layout("hexagonal" if is_hexagonal else "square", spacing, grid) if 0.9 < nearest < 1.1 else None


def touching_pairs(xy: Points, layout: Layout) -> NDArray[np.intp]:
    """List each pair of neighbours once: a lattice's first ring, or Delaunay edges that span no gap."""
    if layout.grid is not None:
        return tree_of(layout.grid).query_pairs(FIRST_RING, output_type="ndarray")
    try:
        starts, second = Delaunay(xy - xy.mean(axis=0)).vertex_neighbor_vertices
    except QhullError:  # Under three points, or all in a line.
        order = np.lexsort(xy.T)
        pairs = np.column_stack([order[:-1], order[1:]])
    else:
        first = np.repeat(np.arange(len(xy)), np.diff(starts))
        pairs = np.column_stack([first, second])[first < second]
    return pairs[np.linalg.norm(xy[pairs[:, 0]] - xy[pairs[:, 1]], axis=1) < LONGEST_EDGE * layout.spacing]
