"""Gather a slide's molecules into the units that are called: spots as they are, and small bins in tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Block, Expression
from oncoverse.core.slots import members

from .._layout import tree_of
from .._molecules import restore_counts
from .._slides import Resolution, Slide, Slides, symmetric_graph

SHALLOW = 300  # Molecules. Few slides of spots have a lower median.
MIN_MOLECULES = 50  # In a spot or tile. With fewer it is not read, nor counted among the slide's.
_TILES_AT_ONCE = 512
TILE_MOLECULES, MOST_TILES, WIDEST_TILE = 2500, 20_000, 80.0


@dataclass
class Units:
    """One slide's spots or tiles. `of_spot` is each spot's unit, and `size` each unit's number of spots.

    `counts` are in blocks of rows, so that no step needs a copy of them all.
    """

    slide: Slide
    of_spot: NDArray[np.intp]
    size: NDArray[np.intp]
    counts: list[sparse.csr_array]
    graph: sparse.csr_array

    def to_spots(self, values: NDArray[np.floating]) -> NDArray[np.floating]:
        """Interpolate between the centres of tiles, so that their edges do not show."""
        if len(self.size) == len(self.of_spot) or len(self.size) < 4:
            return values[self.of_spot]
        xy = self.slide.xy
        centres = np.column_stack([np.bincount(self.of_spot, axis) for axis in xy.T]) / self.size[:, None]
        distances, nearest = tree_of(centres).query(xy, 4)
        width = self.slide.layout.spacing**2 * self.size.max()
        weights = np.exp(-3 * (distances**2 - distances[:, :1] ** 2) / width)
        return (weights * values[nearest]).sum(axis=1) / weights.sum(axis=1)


class Molecules:
    """Expression read as counts of molecules, whatever scale it is stored on."""

    def __init__(self, expression: Expression, n_jobs: int | None) -> None:
        self.expression, self.n_jobs = expression, n_jobs
        depths = expression.map_blocks(lambda block: restore_counts(block, expression).depths, n_jobs=n_jobs)
        self.depth = np.concatenate([depth for _, depth in depths])

    def resolution(self, slide: Slide) -> Resolution:
        return slide.resolution(is_shallow=bool(np.median(self.depth[slide.rows]) < SHALLOW))

    def _tiles(self, slide: Slide) -> NDArray[np.float64]:
        """Give the column and row of each bin's square tile, which is deep enough to call."""
        side = np.sqrt(
            max(TILE_MOLECULES / max(self.depth[slide.rows].mean(), 1), len(slide.rows) / MOST_TILES)
        )
        if slide.microns_per_unit:
            side = min(side, WIDEST_TILE / (slide.layout.spacing * slide.microns_per_unit))
        grid = slide.xy / slide.layout.spacing if slide.layout.grid is None else slide.layout.grid
        return (grid - grid.min(axis=0) + 0.5) // max(round(side), 1)

    def _plan(
        self, slides: Slides, slide: Slide, resolution: Resolution
    ) -> tuple[Slide, NDArray[np.intp], sparse.csr_array]:
        """Give the part of the slide that can be read, each of its spots' unit, and which units touch."""
        is_tiled = resolution == "bins" and len(slide.rows) > 0
        places = self._tiles(slide) if is_tiled else slide.xy
        unit = np.unique(places @ [1, 1j], return_inverse=True)[1] if is_tiled else np.arange(len(places))
        is_deep = np.bincount(unit, self.depth[slide.rows])[unit] >= MIN_MOLECULES
        if not is_deep.any():
            raise InputError(
                f"Slide {slide.name!r} has no spot or tile on the tissue with {MIN_MOLECULES} molecules. "
                "Drop it, or check the counts and obs['in_tissue']."
            )
        slide = slide.only(is_deep)
        _, first, of_spot = np.unique(unit[is_deep], return_index=True, return_inverse=True)
        if not is_tiled:
            return slide, of_spot, slides.graph[slide.rows][:, slide.rows]
        pairs = tree_of(places[is_deep][first]).query_pairs(1.1, output_type="ndarray")
        return slide, of_spot, symmetric_graph(pairs.T, len(first))

    def units(self, slides: Slides, chosen: Sequence[tuple[Slide, Resolution]]) -> Iterator[Units]:
        """Read the slides in one pass, holding each only until its last spot is read."""
        n_cells, n_genes = self.expression.n_cells, self.expression.genes.n_genes
        slide_of, unit_of = np.full(n_cells, -1), np.zeros(n_cells, dtype=np.intp)
        in_tissue = slides.in_tissue
        plans = [
            self._plan(slides, slide.only(in_tissue[slide.rows]), resolution) for slide, resolution in chosen
        ]
        for number, (slide, of_spot, _) in enumerate(plans):
            slide_of[slide.rows], unit_of[slide.rows] = number, of_spot

        def read(block: Block) -> dict[int, tuple[NDArray[np.intp], sparse.csr_array]]:
            restore_counts(block, self.expression)
            counts, parts = block.to_csr(n_genes), {}
            for number, rows in enumerate(members(slide_of[block.rows], len(chosen))):
                if len(rows):
                    units, local = np.unique(unit_of[block.start + rows], return_inverse=True)
                    is_whole = len(units) == block.n_rows and np.all(local == rows)
                    parts[number] = units, counts if is_whole else _adder(local, rows, block.n_rows) @ counts
            return parts

        waiting: dict[int, list[tuple[NDArray[np.intp], sparse.csr_array]]] = {}
        for span, parts in self.expression.map_blocks(read, n_jobs=self.n_jobs):
            for number, part in parts.items():
                waiting.setdefault(number, []).append(part)
                slide, of_spot, graph = plans[number]
                if slide.rows[-1] < span.stop:
                    yield Units(slide, of_spot, np.bincount(of_spot), _joined(waiting.pop(number)), graph)


def _adder(unit: NDArray[np.intp], row: NDArray[np.intp], n_rows: int) -> sparse.csr_array:
    ends = unit.astype(np.int32), row.astype(np.int32)
    return sparse.csr_array((np.ones(len(row), dtype=np.float32), ends), shape=(unit.max() + 1, n_rows))


def _joined(parts: list[tuple[NDArray[np.intp], sparse.csr_array]]) -> list[sparse.csr_array]:
    units, blocks = np.concatenate([units for units, _ in parts]), [counts for _, counts in parts]
    parts.clear()
    rows = np.arange(len(units))
    if np.array_equal(units, rows):
        return blocks
    stacked = sparse.vstack(blocks, format="csr")
    blocks.clear()
    adder = _adder(units, rows, len(rows))
    return [
        adder[start : start + _TILES_AT_ONCE] @ stacked for start in range(0, adder.shape[0], _TILES_AT_ONCE)
    ]
