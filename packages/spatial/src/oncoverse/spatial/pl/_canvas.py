"""Maps of slides: a panel a slide, with spots at their true size over the tissue image."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.colours import PALETTE
from oncoverse.core.errors import InputError
from oncoverse.core.plotting import say

from .._colours import category_colours
from .._images import TissueImage, spot_diameter, tissue_image
from .._slides import Slide, Slides, check_library
from .._tracing import lattice_angle, trace

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection
    from matplotlib.figure import Figure
    from matplotlib.path import Path

__all__ = ["PALETTE", "Panel", "drawn", "panel_sets", "panels", "say"]
FAINT = (0.75, 0.75, 0.75, 0.35)
MAX_PANELS = 64
MAX_LEGEND = 40
MAX_CATEGORIES = 20_000
_COLUMNS = 4
_MAP_INCHES = 4
_FINE_SPOTS = 5000
_MANY_SPOTS = 20_000  # From here on, a spot is a few pixels wide.


@dataclass
class Panel:
    """One map. Of the panels that show the same values, one `has_key`: the colour bar or legend."""

    ax: Axes
    slide: Slide
    slides: Slides
    has_key: bool = True
    owns_figure: bool = False

    def spots(
        self,
        values: Any = None,
        *,
        label: str | None = None,
        colours: Mapping[str, str] | None = None,
        cmap: Any = "viridis",
        vmin: float | None = None,
        vmax: float | None = None,
        size: float = 1.0,
        alpha: float = 1.0,
        legend: bool = True,
        missing: Any = FAINT,
    ) -> PathCollection:
        """Draw values given for all rows of the table, so that panels share scales. None draws faint spots.

        Numbers get `cmap` from `vmin` to `vmax`; anything else is read as categories, and gets `colours`,
        by default those in `uns` for a Series of that name. `label` heads the colour bar or legend, which
        `legend=False` leaves out. `size` multiplies the true diameter. Missing values get the colour
        `missing`: "none" hides them, for a layer drawn over another.
        """
        from matplotlib import colormaps
        from matplotlib.colors import to_rgba, to_rgba_array

        points = self._marks(size)
        if values is None:
            points.set_facecolor(missing)
            return points
        values = pd.Series(values)
        if values.dtype.kind in "iuf":
            numbers = values.to_numpy(dtype=np.float64, na_value=np.nan)
            finite = numbers[np.isfinite(numbers)]
            low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
            low = min(low, np.inf if vmax is None else vmax) if vmin is None else vmin
            high = (high if high > low else low + 1) if vmax is None else vmax
            points.set(array=numbers[self.slide.rows], clim=(low, high), alpha=None if alpha == 1 else alpha)
            points.set_cmap(colormaps.get_cmap(cmap).with_extremes(bad=missing))
            if legend and self.has_key:
                self._colour_bar(points, label, bool((finite < low).any()), bool((finite > high).any()))
            return points
        groups = pd.Categorical(values)
        if len(groups.categories) > MAX_CATEGORIES:
            raise InputError(
                f"{values.name!r} has {len(groups.categories):,} different labels, and {MAX_CATEGORIES:,} "
                "can be drawn. If they are numbers, convert them with pandas.to_numeric."
            )
        names = list(map(str, groups.categories))
        colours = category_colours(self.slides.adata, values.name, names) | dict(colours or {})
        table = np.vstack([to_rgba_array([colours[name] for name in names], alpha), to_rgba(missing)])
        points.set_facecolor(table[groups.codes[self.slide.rows]])
        if "uncertain" in names:
            self.rim(points, groups.codes == names.index("uncertain"), alpha)
        if legend:
            self.legend({names[code]: table[code] for code in np.unique(groups.codes) if code >= 0}, label)
        return points

    def rim(self, points: PathCollection, is_grey: NDArray[np.bool_], alpha: float = 1.0) -> None:
        """Ring the table's grey spots in black, if they lie on an image, which can be as grey."""
        if self.ax.images and len(self.slide.xy) < _MANY_SPOTS:
            edges = np.outer(is_grey[self.slide.rows], (0, 0, 0, alpha))
            points.set(edgecolor=edges, linewidth=0.4 if len(self.slide.xy) > 1500 else 0.9)

    def outline_of(self, is_member: NDArray[np.bool_]) -> list[NDArray[np.float64]]:
        """Trace the rings around some of the table's spots, for `draw_outline`."""
        import shapely

        shapes = trace(self.slide.xy, self.slide.layout, np.where(is_member[self.slide.rows], 0, -1))
        rings = shapely.get_rings(shapely.get_parts(shapes.get(0)))
        if len(self.slide.xy) > _FINE_SPOTS:  # Lines around specks would hide them.
            rings = rings[shapely.length(rings) > np.ptp(self.slide.xy, axis=0).max() / 6]
        return [shapely.get_coordinates(ring) for ring in rings]

    def draw_outline(self, rings: list[NDArray[np.float64]], colour: str = "black") -> None:
        from matplotlib.collections import LineCollection

        width = 0.4 if len(self.slide.xy) > _FINE_SPOTS else 1.1
        edge = [("white", 2.2 * width)] if self.ax.images else []  # Shows the line on dark tissue.
        for shade, points in [*edge, (colour, width)]:
            lines = LineCollection(rings, colors=shade, linewidths=points)
            lines.set_rasterized(len(self.slide.xy) >= _MANY_SPOTS)
            self.ax.add_collection(lines, autolim=False)

    def legend(self, colours: Mapping[str, Any], title: str | None = None, extra: Iterable[Any] = ()) -> None:
        """List named colours, and then any `extra` labelled artists, beside the panel that has the key."""
        from matplotlib.lines import Line2D

        names = list(colours)[:MAX_LEGEND]
        handles = [Line2D([], [], marker="o", ls="", mew=0, ms=8, color=colours[name]) for name in names]
        if len(colours) > MAX_LEGEND:
            handles.append(Line2D([], [], ls=""))
            names.append(f"and {len(colours) - MAX_LEGEND:,} more")
        for artist in extra:
            handles.append(artist)
            names.append(artist.get_label())
        if not (self.has_key and names):
            return
        style: dict[str, Any] = {"frameon": False, "fontsize": "small", "alignment": "left"}
        style |= {"loc": "center left", "bbox_to_anchor": (1, 0.5), "handletextpad": 0.3, "columnspacing": 1}
        # Named afterwards, since matplotlib leaves out labels that start with "_".
        box = self.ax.legend(handles, ["-"] * len(names), ncols=-(-len(names) // 16), **style)
        box.set_title(title or "")
        box.get_title().set_parse_math(False)
        for text, name in zip(box.get_texts(), names, strict=True):
            text.set(text=textwrap.fill(name, 28), parse_math=False)

    def _colour_bar(self, points: PathCollection, label: str | None, is_under: bool, is_over: bool) -> None:
        extend = ("neither", "min", "max", "both")[is_under + 2 * is_over]
        bar = self.ax.figure.colorbar(points, cax=self.ax.inset_axes((1.03, 0.2, 0.04, 0.6)), extend=extend)
        bar.set_label(label or "", parse_math=False)
        bar.outline.set_visible(False)

    def _marks(self, size: float) -> PathCollection:
        from matplotlib.collections import PathCollection
        from matplotlib.transforms import AffineDeltaTransform

        is_many = len(self.slide.xy) >= _MANY_SPOTS
        points = PathCollection(
            [_mark(self.slide, size)],
            offsets=self.slide.xy,
            offset_transform=self.ax.transData,
            transform=AffineDeltaTransform(self.ax.transData),  # type: ignore[arg-type]
            linewidths=0,
            antialiaseds=not is_many,  # Smoothed edges would let the background through between bins.
            rasterized=is_many,
            snap=False,
        )
        self.ax.add_collection(points, autolim=False)
        return points


def _mark(slide: Slide, size: float) -> Path:
    """A disc, or for bins that touch, a square turned as the lattice is."""
    from matplotlib.path import Path
    from matplotlib.transforms import Affine2D

    diameter, layout = spot_diameter(slide), slide.layout
    if layout.kind == "square" and diameter > 0.9 * layout.spacing:
        turn = Affine2D().translate(-0.5, -0.5).rotate(lattice_angle(slide.xy, layout))
        return Path.unit_rectangle().transformed(turn.scale(size * diameter))
    if layout.grid is None:  # Scattered cells on a wide slide would be too small to see.
        diameter = max(diameter, min(np.ptp(slide.xy, axis=0).max() / 150, layout.spacing))
    disc = Path.unit_regular_polygon(6) if len(slide.xy) >= _MANY_SPOTS else Path.unit_circle()
    return disc.transformed(Affine2D().scale(size * diameter / 2))


def panels(
    slides: Slides, *, library: str | None = None, image: bool | str = True, ax: Axes | None = None
) -> list[Panel]:
    """Open a panel for each slide, or for the one named by `library`. `image` may name one of several."""
    return panel_sets(slides, [None], library=library, image=image, ax=ax)[0]


def panel_sets(
    slides: Slides,
    titles: Iterable[str | None],
    *,
    library: str | None = None,
    image: bool | str = True,
    ax: Axes | None = None,
) -> list[list[Panel]]:
    """Open `panels` once for each title, in one figure."""
    titles, chosen = list(titles), [one for one in slides if library is None or one.name == str(library)]
    check_library(library, (one.name for one in slides))
    n_panels, limit = len(titles) * len(chosen), MAX_PANELS if ax is None else 1
    if not 0 < n_panels <= limit:
        raise InputError(
            f"Cannot draw {len(titles)} maps of {len(chosen)} slides: "
            + (f"a figure holds 1 to {MAX_PANELS} panels. " if ax is None else "ax holds one panel. ")
            + "Name one slide with library, or draw fewer values."
        )
    name = image if isinstance(image, str) else None
    images = [tissue_image(slides, one, name) if image else None for one in chosen]
    grid = [[ax]] if ax is not None else _open_grid(len(titles), len(chosen))
    sets = []
    for title, row in zip(titles, grid, strict=True):
        keyed = row[min(len(row), _COLUMNS) - 1]
        sets.append(
            [Panel(own, one, slides, own is keyed, ax is None) for own, one in zip(row, chosen, strict=True)]
        )
        for panel, picture in zip(sets[-1], images, strict=True):
            _frame(panel.ax, panel.slide, picture)
            parts = [panel.slide.name if len(slides) > 1 else None, title]
            panel.ax.set_title(textwrap.fill(": ".join(filter(None, parts)), 40), parse_math=False)
    return sets


def _open_grid(n_sets: int, n_slides: int) -> list[list[Axes]]:
    """Give each set rows of its own, unless there is one slide."""
    import matplotlib.pyplot as plt

    n_columns = min(n_sets if n_slides == 1 else n_slides, _COLUMNS)
    stride = 1 if n_slides == 1 else -(-n_slides // n_columns) * n_columns
    n_rows = -(-n_sets * stride // n_columns)
    width = _MAP_INCHES * n_columns + 1.5 * (n_columns if n_slides == 1 else 1)
    figure = plt.figure(figsize=(width, 4.2 * n_rows), layout="constrained")
    return [
        [figure.add_subplot(n_rows, n_columns, row * stride + place + 1) for place in range(n_slides)]
        for row in range(n_sets)
    ]


def _frame(ax: Axes, slide: Slide, image: TissueImage | None) -> None:
    from matplotlib.transforms import Affine2D

    if image is not None:
        height, width = image.pixels.shape[:2]
        to_screen = Affine2D(np.linalg.inv(image.affine)) + ax.transData
        ax.imshow(_displayed(image.pixels), cmap="gray", extent=(0, width, height, 0), transform=to_screen)
    margin = 0.02 * np.ptp(slide.xy, axis=0).max() + max(slide.layout.spacing, spot_diameter(slide))
    (left, top), (right, bottom) = slide.xy.min(axis=0) - margin, slide.xy.max(axis=0) + margin
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    ax.grid(False)


def _displayed(pixels: NDArray[Any]) -> NDArray[Any]:
    if pixels.shape[2] < 3:
        return pixels[..., 0]
    colour = pixels[..., :3]
    return colour if colour.dtype == np.uint8 else colour.clip(0) / np.float32(max(np.nanmax(colour), 1))


def drawn(panels: Iterable[Panel]) -> Axes | Figure:
    """Give the Axes of one panel, or the Figure of several."""
    first, *others = panels
    if first.owns_figure:
        _fit_legends(first.ax.figure.figure)
    return first.ax.figure.figure if others else first.ax


def _fit_legends(figure: Figure) -> None:
    """Enlarge the figure until it holds its legends beside maps of full size."""
    widths: dict[int, float] = {}
    for ax in figure.axes:
        if (legend := ax.get_legend()) is None or (place := ax.get_subplotspec()) is None:
            continue
        # Constrained layout measures from the cell's edge, and leaves too little for a map that stops short.
        ax.set_anchor("E")
        (n_rows, n_columns), column = place.get_gridspec().get_geometry(), place.colspan.start
        width, height = np.divide(legend.get_window_extent().size, figure.dpi)
        widths[column] = max(widths.get(column, 0), width + 0.2)
        needed = (_MAP_INCHES * n_columns + sum(widths.values()), (height + 0.7) * n_rows)
        figure.set_size_inches(*np.maximum(figure.get_size_inches(), needed))
