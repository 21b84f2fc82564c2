"""The slides in an object, as every function of the package reads them."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from oncoverse.core.errors import InputError
from oncoverse.core.options import is_positive
from oncoverse.core.slots import few_groups, given, members

from ._layout import Layout, Points, find_layout, printed_layout, touching_pairs
from ._libraries import described_slides, find_library_key, mapping
from ._spatialdata import LINK, element_centroids, is_spatialdata, table_of

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
GRAPH_KEY = "spatial_connectivities"  # As squidpy stores it.
GRAPH_RECORD = "spatial_graph"
MOST_CROSSING_EDGES = 0.02  # With more between slides, they have taken the place of true neighbours.
VISIUM_SPACING = 100.0  # In microns.
SPOT_SPACING = 45.0  # Anything spaced more closely holds a few cells at most.
MOST_VISIUM_SPOTS, MOST_OTHER_SPOTS = 15_000, 2500  # The largest arrays.
MOST_PANEL_GENES = 2500
Resolution = Literal["spots", "bins", "cells"]


@dataclass
class Slide:
    """One slide. `rows` are its spots' places in the table; `metadata` is its entry in `uns["spatial"]`."""

    name: str
    rows: NDArray[np.intp]
    xy: Points
    array_positions: Points | None
    metadata: Mapping[str, Any]
    stated_microns: float | None
    is_panel: bool

    @cached_property
    def measured_layout(self) -> Layout:
        return find_layout(self.xy)

    @cached_property
    def layout(self) -> Layout:
        printed = None if self.array_positions is None else printed_layout(self.xy, self.array_positions)
        return printed or self.measured_layout

    @property
    def microns_per_unit(self) -> float | None:
        if (
            self.stated_microns is None
            and self.layout.kind == "hexagonal"
            and "scalefactors" in self.metadata
        ):
            return VISIUM_SPACING / self.layout.spacing
        return self.stated_microns

    def only(self, is_kept: NDArray[np.bool_]) -> Slide:
        """Keep some spots, with the layout of them all."""
        if is_kept.all():
            return self
        part = replace(self, rows=self.rows[is_kept], xy=self.xy[is_kept])
        part.layout = self.layout._replace(
            grid=None if self.layout.grid is None else self.layout.grid[is_kept]
        )
        return part

    def resolution(self, *, is_shallow: bool = False) -> Resolution:
        """Tell spots of many cells from small bins and single cells. Depth counts where no scale is known."""
        kind = self.layout.kind
        if self.microns_per_unit:
            is_fine = self.layout.spacing * self.microns_per_unit < SPOT_SPACING
        elif kind == "hexagonal":
            is_fine = len(self.rows) > MOST_VISIUM_SPOTS
        else:
            is_fine = len(self.rows) > MOST_OTHER_SPOTS or is_shallow
        if kind == "irregular":  # A sample of imaged cells can lie as far apart as spots do.
            return "cells" if is_fine or self.is_panel else "spots"
        return "bins" if is_fine else "spots"


class Slides:
    """The table of an AnnData, MuData or SpatialData, with its spots' places, split into slides.

    Attributes
    ----------
    adata, sdata
        The table, which results are written to, and the SpatialData that holds it, or None.
    xy
        Each spot's place.
    library_key, libraries
        The column that names the slides, given or found, or None; and each spot's slide.
    """

    def __init__(self, data: Any, table_key: str | None = None, library_key: str | None = None) -> None:
        self.adata = adata = table_of(data, table_key)
        self.sdata = data if is_spatialdata(data) else None
        if not adata.n_obs:
            raise InputError("The object has no spots. Check the filter or subset that produced it.")
        self.xy = _coordinates(adata, self.sdata)
        split = cache(self._split)  # The search for the column measures the layouts that the tool needs next.
        if library_key is None:
            self.library_key = find_library_key(
                adata, lambda key: all(slide.measured_layout.is_full_grid for slide in split(key)[1])
            )
            self.libraries, self._slides = split(self.library_key)
        else:
            self.library_key, (self.libraries, self._slides) = library_key, self._split(library_key)
        for slide in self:
            _refuse_duplicates(adata, slide)

    def _split(self, key: str | None) -> tuple[pd.Categorical, list[Slide]]:
        adata, described, slides = self.adata, described_slides(self.adata), []
        libraries, entries = few_groups(adata, key, "library_key"), mapping(adata.uns.get("spatial"))
        is_alone = len(libraries.categories) == 1
        only = described[0] if is_alone and len(described) == 1 else None
        if key is None:
            libraries = libraries.rename_categories(lambda _: only or "slide")
        names, positions = libraries.categories.tolist(), _array_positions(adata)
        is_panel = max(adata.n_vars, 0 if adata.raw is None else adata.raw.n_vars) <= MOST_PANEL_GENES
        for name, rows in zip(names, members(libraries.codes, len(names)), strict=True):
            metadata = mapping(entries.get(only or name))
            printed = None if positions is None else positions[rows]
            microns = _microns(adata, metadata, is_alone=is_alone)
            slides.append(Slide(name, rows, self.xy[rows], printed, metadata, microns, is_panel))
        return libraries, slides

    def __iter__(self) -> Iterator[Slide]:
        return iter(self._slides)

    def __len__(self) -> int:
        return len(self._slides)

    def params(self) -> dict[str, Any]:
        return given(library_key=self.library_key)

    @cached_property
    def unit(self) -> str:
        """What distances are reported in: microns, if every slide's scale is known."""
        return "µm" if all(slide.microns_per_unit for slide in self) else "coordinate units"

    def scale(self, slide: Slide) -> float:
        """What turns a distance between the coordinates of a slide into `unit`."""
        return (slide.microns_per_unit or 1.0) if self.unit == "µm" else 1.0

    @cached_property
    def graph(self) -> sparse.csr_array:
        """Who touches whom: symmetric, all ones, with no loop, and no edge off a slide's tissue."""
        if (pairs := self._stored_pairs()) is None:
            pairs = self.touching_pairs()
        return symmetric_graph(pairs[:, self.in_tissue[pairs].all(axis=0)], self.adata.n_obs)

    def _stored_pairs(self) -> NDArray[np.integer] | None:
        adata, slide = self.adata, self.libraries.codes
        # In a subset, cells that have become neighbours lack their edge. A graph of squidpy's is the user's.
        built_for = mapping(adata.uns.get(GRAPH_RECORD)).get("n_spots", adata.n_obs)
        if GRAPH_KEY not in adata.obsp or (built_for != adata.n_obs and "spatial_neighbors" not in adata.uns):
            return None
        stored = sparse.coo_array(adata.obsp[GRAPH_KEY])
        is_crossing = slide[stored.row] != slide[stored.col]
        if is_crossing.sum() > MOST_CROSSING_EDGES * stored.nnz:
            logger.warning("Ignoring obsp[%r], which was built as if the slides were one.", GRAPH_KEY)
            return None
        pairs = np.stack(stored.coords)[:, (stored.data != 0) & (stored.row != stored.col) & ~is_crossing]
        if not np.bincount(slide[pairs[0]], minlength=len(self)).all():
            logger.warning("Ignoring obsp[%r], which has no edge on some slide.", GRAPH_KEY)
            return None
        return pairs

    def touching_pairs(self) -> NDArray[np.intp]:
        """Give the two ends of each edge, as two rows."""
        return np.concatenate([slide.rows[touching_pairs(slide.xy, slide.layout)] for slide in self]).T

    @cached_property
    def in_tissue(self) -> NDArray[np.bool_]:
        """A missing value, as a join leaves for a slide without the column, counts as on the tissue."""
        if "in_tissue" not in self.adata.obs:
            return np.ones(self.adata.n_obs, dtype=bool)
        codes, values = pd.factorize(np.asarray(self.adata.obs["in_tissue"]))
        words = [str(value).lower().removesuffix(".0") for value in values]
        if unknown := [word for word in words if word not in ("0", "1", "false", "true")]:
            raise InputError(f"obs['in_tissue'] must hold 0 and 1, or booleans; it has {unknown[:5]}.")
        is_on = np.isin([*words, "1"], ["1", "true"])[codes]
        if not is_on.all():
            logger.warning(
                "%d of %d spots are off the tissue, by obs['in_tissue'].", np.sum(~is_on), len(is_on)
            )
        return is_on

    def tissues(self) -> list[Slide]:
        """Give each slide without its spots off the tissue, which hold only RNA that strayed."""
        parts = [slide.only(self.in_tissue[slide.rows]) for slide in self]
        if bare := [part.name for part in parts if not len(part.rows)]:
            raise InputError(f"obs['in_tissue'] puts no spot of {bare} on the tissue. Mend it, or drop them.")
        return parts


def pieces_of(graph: sparse.csr_array, is_member: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Number the connected pieces of these spots from 0. Other spots get -1."""
    pieces, among = np.full(len(is_member), -1), graph if is_member.all() else graph[is_member][:, is_member]
    pieces[is_member] = connected_components(among, directed=False)[1]
    return pieces


def check_library(library: str | None, names: Iterable[str]) -> None:
    if library is not None and str(library) not in (known := list(dict.fromkeys(names))):
        raise InputError(f"library={library!r} is not one of the slides, {known[:30]}.")


def symmetric_graph(pairs: NDArray[np.integer], n: int) -> sparse.csr_array:
    ends = pairs.astype(np.int32).ravel(), pairs[::-1].astype(np.int32).ravel()
    graph = sparse.csr_array((np.ones(len(ends[0]), dtype=np.float32), ends), shape=(n, n))
    graph.data[:] = 1
    return graph


def _coordinates(adata: AnnData, sdata: Any) -> Points:
    if "spatial" in adata.obsm:
        try:
            xy = np.array(adata.obsm["spatial"], dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"The coordinates in obsm['spatial'] are not numbers: {error}") from error
    elif sdata is not None and LINK in adata.uns:
        xy = element_centroids(sdata, adata)
    else:
        raise InputError(
            f"There are no coordinates: obsm has no 'spatial', only {list(adata.obsm)}. "
            "Store each spot's x and y there, as adata.obsm['spatial'] = adata.obs[['x', 'y']].to_numpy()."
        )
    if xy.ndim != 2 or xy.shape[1] not in (2, 3):
        raise InputError(f"The coordinates in obsm['spatial'] have the shape {xy.shape}; x and y are needed.")
    if (is_lost := ~np.isfinite(xy[:, :2]).all(axis=1)).any():
        raise InputError(
            f"{is_lost.sum():,} spots have no coordinates, such as {adata.obs_names[is_lost][0]!r}. "
            "Drop them, or mend obsm['spatial']."
        )
    return np.ascontiguousarray(xy[:, :2])


def _array_positions(adata: AnnData) -> Points | None:
    if "array_col" not in adata.obs or "array_row" not in adata.obs:
        return None
    columns = [pd.Series(np.asarray(adata.obs[name])) for name in ("array_col", "array_row")]
    return np.column_stack([pd.to_numeric(column, errors="coerce").astype(float) for column in columns])


def _microns(adata: AnnData, metadata: Mapping[str, Any], *, is_alone: bool) -> float | None:
    stated = mapping(metadata.get("scalefactors")).get("microns_per_pixel")
    # Joined slides can keep the first one's `uns`. Only coordinates that are microns already are shared.
    shared = mapping(adata.uns.get("slide")).get("microns_per_unit")
    if stated is None and (is_alone or (shared == 1 and not described_slides(adata))):
        stated = shared
    if stated is not None and not is_positive(stated):
        raise InputError(f"The slide's microns per unit must be a positive number, not {stated!r}.")
    return None if stated is None else float(stated)


def _refuse_duplicates(adata: AnnData, slide: Slide) -> None:
    is_repeat = pd.Index(slide.xy[:, 0] + 1j * slide.xy[:, 1]).duplicated()
    if is_repeat.any():
        first = np.argmax(is_repeat)
        raise InputError(
            f"Slide {slide.name!r} has {is_repeat.sum():,} duplicate positions, such as "
            f"{adata.obs_names[slide.rows[first]]!r} at {slide.xy[first].tolist()}. If the object holds "
            "several slides, name their column with library_key. Otherwise drop the repeats."
        )
