from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.slots import MISSING, as_groups, check_new_key, given, naming

from .._borders import as_labels
from .._frames import moved, to_element, to_image
from .._layout import Points
from .._libraries import mapping
from .._outlines import UNCLASSIFIED, by_slide, class_name, polygons_of
from .._results import write_result
from .._slides import Slide, Slides
from .._spatialdata import LINK
from ..io._read_outlines import read_outlines

logger = logging.getLogger("oncoverse")
_LABEL_COLUMNS = ("label", "classification", "annotation", "class", "name")


def label_spots(
    adata: Any,
    outlines: Any,
    *,
    label_key: str | None = None,
    outside: str | None = None,
    image_scale: float | str | Mapping[str, float | str] = 1.0,
    key_added: str = "annotation",
    library_key: str | None = None,
    table_key: str | None = None,
) -> None:
    """Give each spot the label of the outline that its centre lies in, or on.

    Where outlines nest or overlap, the smallest polygon wins, and of equal ones the first. An outline with a
    label always wins over an unclassified one.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    outlines
        A GeoJSON file from QuPath; a table with a shapely `geometry` column, as from
        :func:`~oncoverse.spatial.io.read_outlines`; or the name of polygons or circles in the SpatialData,
        whose transformations are applied. For several slides, a dict of these by slide. Slides that
        it leaves out keep the labels that they have in `obs[key_added]`.
    label_key
        The outlines' column of labels. By default the first there is of `label`, `classification`,
        `annotation`, `class` and `name`, or else the name of the shapes.
    outside
        The label of spots in no outline, which by default stay missing.
    image_scale
        For outlines drawn on another image than the one whose pixels the coordinates count: that image's
        pixels per unit of the coordinates, such as 0.25 for a quarter of the size; or `"hires"`, `"lowres"`
        or the name of an image in the SpatialData. It may be a dict by slide.
    key_added
        The name of the result.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.

    Returns
    -------
    Nothing. Writes:

    `obs[key_added]`
        The labels, as categories of text.
    `uns[key_added]`
        `params`; `labels`, a table with a row for each `slide` and `label`: `n_outlines`, `n_empty` (the
        outlines that labelled no spot) and `n_spots`.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added, library_key)
    sources, rest = by_slide(slides, outlines, "outlines"), [] if outside is None else [str(outside)]
    values, rows = _kept(slides, key_added, [slide.name for slide, _ in sources])
    categories, n_outlines, n_empty = list(pd.unique(values[pd.notna(values)])), 0, 0
    for slide, source in sources:
        with naming(slide.name):
            table, xy, name = _resolve(slides, slide, source, image_scale)
            labels = _labels(table, label_key, name)
            chosen = _enclosing(xy, _geometries(table), labels == UNCLASSIFIED)
        values[slide.rows] = np.append(labels, np.array(rest[0] if rest else None))[chosen]
        sizes, (codes, own) = np.bincount(chosen[chosen >= 0], minlength=len(labels)), pd.factorize(labels)
        sums = (np.bincount(codes, weights).astype(int) for weights in (None, sizes == 0, sizes))
        rows += [(slide.name, *row) for row in zip(own, *sums, strict=True)]
        categories, n_outlines, n_empty = (
            [*categories, *own],
            n_outlines + len(labels),
            n_empty + sum(sizes == 0),
        )
    if n_empty:
        logger.warning("%d of %d outlines labelled no spot. See uns[%r].", n_empty, n_outlines, key_added)
    columns = np.array(rows, dtype=object).reshape(-1, 5).T
    summary = pd.DataFrame(
        {"slide": as_labels(*pd.factorize(columns[0])), "label": as_labels(*pd.factorize(columns[1]))}
        | dict(zip(("n_outlines", "n_empty", "n_spots"), columns[2:].astype(np.int64), strict=True))
    )
    scales = {"image_scale": str(image_scale) if isinstance(image_scale, Mapping) else image_scale}
    params = given(label_key=label_key, outside=outside) | scales
    column = pd.Categorical(values, list(dict.fromkeys(categories + rest)))
    write_result(slides, "tl.label_spots", key_added, params, {"labels": summary}, obs={key_added: column})


def _kept(slides: Slides, key: str, named: list[str]) -> tuple[NDArray[np.object_], list[Any]]:
    """Give the labels that the slides not named have already, and their rows of the summary."""
    adata = slides.adata
    if key not in adata.obs or key == adata.uns.get(LINK, {}).get("region_key"):
        return np.full(adata.n_obs, None, dtype=object), []
    is_kept, labels, rows = (
        ~slides.libraries.isin(named),
        np.asarray(as_groups(adata.obs[key]), dtype=object),
        [],
    )
    if mapping(adata.uns.get(key)).get("tool") == "tl.label_spots":
        earlier = adata.uns[key]["labels"]
        rows = list(earlier[earlier.slide.isin(slides.libraries.categories.difference(named))].to_numpy())
    return np.where(is_kept & (labels != MISSING), labels, np.array(None)), rows


def _resolve(slides: Slides, slide: Slide, source: Any, image_scale: Any) -> tuple[pd.DataFrame, Points, str]:
    """Give the outlines, the spots in their coordinates, and the label of outlines that have none."""
    name, shapes = UNCLASSIFIED, {} if slides.sdata is None else slides.sdata.shapes
    if isinstance(source, str) and source in shapes:
        name, source = source, shapes[source]
    elif isinstance(source, str | os.PathLike):
        if slides.sdata is not None and not Path(source).exists():
            raise InputError(f"{str(source)!r} is neither a file nor one of the shapes, {list(shapes)}.")
        source = read_outlines(source)
    if not isinstance(source, pd.DataFrame) or "geometry" not in source:
        raise InputError(
            f"outlines must be a path, the name of shapes or a table with a geometry column: {source!r:.80}."
        )
    affine = to_image(slides, slide, image_scale)
    if slides.sdata is not None and "transform" in source.attrs:
        if not np.array_equal(affine, np.eye(3)):
            raise InputError("Shapes of a SpatialData are placed by their transformations. Drop image_scale.")
        affine = to_element(slides, slide, source)
    return source, moved(slide.xy, affine), name


def _labels(table: pd.DataFrame, label_key: str | None, name: str) -> NDArray[np.object_]:
    if label_key is not None and label_key not in table:
        raise InputError(f"label_key={label_key!r} is not a column of the outlines: {list(table)}.")
    column = label_key or next((column for column in _LABEL_COLUMNS if column in table), None)
    labels = [name] * len(table) if column is None else map(class_name, table[column])
    return np.array([label or UNCLASSIFIED for label in labels], dtype=object)


def _geometries(table: pd.DataFrame) -> NDArray[np.object_]:
    import shapely

    shapes = np.array(table["geometry"], dtype=object)
    if not shapely.is_valid_input(shapes).all():
        raise InputError("The column geometry must hold shapely geometries. Read it with io.read_outlines.")
    if "radius" in table:
        is_circle = shapely.get_type_id(shapes) == shapely.GeometryType.POINT
        radii = table["radius"].to_numpy(dtype=float)[is_circle]
        shapes[is_circle] = shapely.buffer(shapes[is_circle], radii, quad_segs=64 if len(radii) < 1e4 else 8)
    return shapes


def _enclosing(xy: Points, shapes: NDArray[np.object_], is_last: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Give the place of the outline that wins each spot, or -1."""
    import shapely

    polygons, sources = polygons_of(shapes)
    order = np.lexsort([shapely.area(polygons), is_last[sources]])
    ranks, spots = shapely.STRtree(shapely.points(xy)).query(polygons[order], predicate="intersects")
    if len(shapes) and not len(spots):
        span = f"span {shapely.total_bounds(polygons).round(1).tolist()}" if len(polygons) else "have no area"
        raise InputError(
            f"No outline holds the centre of a spot. As left, top, right and bottom, the spots span "
            f"{np.append(xy.min(axis=0), xy.max(axis=0)).round(1).tolist()} and the outlines {span}. "
            "Check that they are this slide's, and if they were drawn on a smaller image, give image_scale."
        )
    best = np.full(len(xy), len(order))
    np.minimum.at(best, spots, ranks)
    return np.append(sources[order], -1)[best]
