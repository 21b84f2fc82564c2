"""Where clusters touch, as connected pieces."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from oncoverse.core.errors import InputError
from oncoverse.core.options import check_sizes, listed
from oncoverse.core.slots import MISSING, few_groups

from ._regions import REGIONS, on_tissue
from ._slides import Slides
from ._zones import tumour_side

logger = logging.getLogger("oncoverse")
Clusters = str | int | Iterable[str | int] | None
CONTACT = ["slide", "cluster_a", "cluster_b"]


@dataclass(frozen=True)
class Borders:
    """`sides` is of spots by boundaries: 1 on the side of `cluster_a`, 2 on that of `cluster_b`."""

    sides: sparse.csc_matrix
    table: pd.DataFrame
    contacts: pd.DataFrame
    isolated: pd.DataFrame
    n_unlabelled: int
    n_uncertain: int

    def record(self) -> dict[str, Any]:
        return {
            "boundaries": self.table,
            "contacts": self.contacts,
            "isolated": self.isolated,
            "n_unlabelled": self.n_unlabelled,
            "n_uncertain": self.n_uncertain,
        }


def as_labels(codes: Any, names: Any) -> pd.Categorical:
    """Text that a file can hold even when the table is empty."""
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))


def named_clusters(clusters: Clusters) -> list[str] | None:
    return None if clusters is None else listed(clusters)


def find_borders(slides: Slides, cluster_key: str, named: list[str] | None, min_spots: int) -> Borders:
    check_sizes(2, min_spots=min_spots)
    if cluster_key is None:
        raise InputError("cluster_key must name the column of obs that holds the clusters.")
    groups = on_tissue(slides, few_groups(slides.adata, cluster_key, "cluster_key"))
    n_uncertain = 0
    if set(groups.categories) - {MISSING} == set(REGIONS) and "uncertain" not in (named or ()):
        # They lie in a band around the tumour, which would keep it from touching anything else.
        is_uncertain, is_lost = np.asarray(groups == "uncertain"), np.asarray(groups == MISSING)
        is_inside = tumour_side(slides, np.asarray(groups == "malignant"), is_uncertain | is_lost)
        groups = groups.copy()
        groups[is_uncertain] = np.where(is_inside[is_uncertain], "malignant", "normal")
        groups, n_uncertain = groups.remove_categories(["uncertain"]), int(is_uncertain.sum())
    if MISSING in groups.categories:
        groups = groups.remove_categories([MISSING])
    names, labels = groups.categories, groups.codes.astype(np.int32)
    if not len(names):
        raise InputError(f"obs[{cluster_key!r}] has no labels: every value is missing.")
    if named:  # A missing value turns a column of integers into floats.
        named = [f"{name}.0" if name not in names and f"{name}.0" in names else name for name in named]
    is_asked = np.ones(len(names), dtype=bool) if named is None else names.isin(named)
    if named is not None and (not named or is_asked.sum() < len(named)):
        raise InputError(
            f"obs[{cluster_key!r}] has no cluster {[name for name in named if name not in names]}. "
            f"Name one or more of {list(names)[:30]}."
        )
    is_wanted = (np.logical_or if is_asked.sum() == 1 else np.logical_and).outer(is_asked, is_asked)
    np.fill_diagonal(is_wanted, False)
    spot, other, piece = _pieces(slides.graph, labels, np.pad(is_wanted, (0, 1)))  # -1 reads the padding.

    own, slide = labels[spot], slides.libraries.codes
    is_alone = np.zeros((len(slides), len(names) + 1), dtype=bool)
    is_alone[slide, labels] = True
    is_alone[slide[spot], own] = False
    lone_slide, lone_cluster = np.nonzero(is_alone[:, :-1] & is_asked)
    isolated = pd.DataFrame(
        {
            "slide": as_labels(lone_slide, slides.libraries.categories),
            "cluster": as_labels(lone_cluster, names),
        }
    )
    if named and (lone := [name for name in named if not np.any(own == names.get_loc(name))]):
        raise InputError(
            f"In obs[{cluster_key!r}], {lone} touches no other cluster"
            + (f" among {named}" if len(named) > 1 else "")
            + ", so it has no boundary. Leave `clusters` out to see which ones touch."
        )
    if len(isolated):
        shown = [f"{cluster!r} on {where!r}" for where, cluster in isolated.head(10).to_numpy()]
        logger.warning(
            "%d clusters touch no other and have no boundary: %s.", len(isolated), ", ".join(shown)
        )

    first = np.unique(piece, return_index=True)[1]
    pieces = pd.DataFrame(
        {
            "slide": as_labels(slide[spot[first]], slides.libraries.categories),
            "cluster_a": as_labels(np.minimum(own, other)[first], names),
            "cluster_b": as_labels(np.maximum(own, other)[first], names),
            "n_spots": np.bincount(piece),
            "n_a": np.bincount(piece[own < other], minlength=len(first)),
            "n_b": np.bincount(piece[own > other], minlength=len(first)),
        }
    )
    kept = pieces[pieces.n_spots >= min_spots].sort_values(
        [*CONTACT, "n_spots"], ascending=[True] * 3 + [False]
    )
    if len(pieces) and kept.empty:
        logger.warning(
            "No boundary has min_spots=%d spots: the largest of %d pieces has %d.",
            *(min_spots, len(pieces), pieces.n_spots.max()),
        )
    side = (1 + (own > other)).astype(np.int8)
    sides = sparse.csc_matrix((side, (spot, piece)), shape=(len(labels), len(pieces)))[
        :, kept.index.to_numpy()
    ]
    table = kept.reset_index(drop=True).reset_index(names="boundary")
    return Borders(sides, table, _contacts(pieces, min_spots), isolated, int(np.sum(labels < 0)), n_uncertain)


def _pieces(
    graph: sparse.csr_array, labels: NDArray[np.int32], is_wanted: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int32]]:
    """List each spot once for each other cluster that it touches, with the connected piece of that entry."""
    n, edges = len(is_wanted), graph.tocoo()
    crosses = is_wanted[labels[edges.row], labels[edges.col]]
    entries = np.sort(pd.unique(edges.row[crosses].astype(np.int64) * n + labels[edges.col[crosses]]))
    spot, other = np.divmod(entries, n)
    # Two entries are joined if their spots are neighbours, on either side of the same two clusters.
    near = sparse.triu(graph, format="csr")[spot].tocoo()
    own, facing, theirs = labels[spot][near.row], other.astype(np.int32)[near.row], labels[near.col]
    fits = (theirs == own) | (theirs == facing)
    sought = near.col[fits].astype(np.int64) * n + (own + facing - theirs)[fits]
    found = np.searchsorted(entries, sought).clip(max=len(entries) - 1)
    exists = entries[found] == sought
    links = (np.ones(exists.sum(), dtype=bool), (near.row[fits][exists], found[exists]))
    return spot, other, connected_components(sparse.csr_array(links, (len(spot),) * 2), directed=False)[1]


def _contacts(pieces: pd.DataFrame, min_spots: int) -> pd.DataFrame:
    """Sum the pieces of each two clusters. `groupby` alone takes a tenth of a usual slide's analysis."""
    codes = np.column_stack([pieces[name].cat.codes for name in CONTACT])
    _, first, contact = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    n_spots = pieces.n_spots.to_numpy()
    is_kept = n_spots >= min_spots
    counts = {
        "n_boundaries": is_kept,
        "n_spots": n_spots * is_kept,
        "n_dropped_pieces": ~is_kept,
        "n_dropped_spots": n_spots * ~is_kept,
    }
    return pd.DataFrame(
        {name: pieces[name].array[first] for name in CONTACT}
        | {name: np.bincount(contact, values).astype(np.int64) for name, values in counts.items()}
    )
