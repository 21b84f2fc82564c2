from __future__ import annotations

import gc
import logging
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.reading import read_json

from .._outlines import UNCLASSIFIED, class_name, polygons_of

logger = logging.getLogger("oncoverse")
_REMEDY = "In QuPath, select the annotations and export them as GeoJSON, plain or gzipped."
# QuPath 0.2 gave a feature's type as its id. Anything else is an annotation.
_KINDS = {
    **dict.fromkeys(["detection", "cell", "tile"], "detections"),
    **dict.fromkeys(["pathdetectionobject", "pathcellobject", "pathtileobject"], "detections"),
    **dict.fromkeys(["tmacore", "tma_core", "tmacoreobject"], "cores"),
}
_NO_AREA = "points, lines or empty shapes"


def read_outlines(
    path: str | os.PathLike[str], *, objects: Literal["annotations", "detections", "cores"] = "annotations"
) -> pd.DataFrame:
    """Read outlines from GeoJSON, as QuPath exports it, for :func:`~oncoverse.spatial.tl.label_spots`.

    Holes are kept. A ring that crosses itself keeps the areas that it encloses an odd number of times.

    Parameters
    ----------
    path
        A FeatureCollection, a list of features or one feature, gzipped if the name ends in `.gz`.
    objects
        Which of QuPath's objects to read: annotations, detections (with cells and tiles), or the cores of a
        tissue microarray. Features that state no type are annotations.

    Returns
    -------
    A row for each outline, with its `classification`, `name` and shapely `geometry`, and a `label`: the
    classification, else the name, else `unclassified`. `attrs["dropped"]` counts what was left out.
    """
    if objects not in ("annotations", *_KINDS.values()):
        raise InputError(f"objects must be 'annotations', 'detections' or 'cores', not {objects!r}.")
    path = Path(path)
    dropped: Counter[str] = Counter()
    with _without_collection():
        rows = list(_rows(path, objects, dropped))
    left_out = "; ".join(f"{kind}: {count:,}" for kind, count in dropped.items())
    if dropped and not rows:
        raise InputError(
            f"{path} has no {objects} with an area, only {left_out}. Draw closed outlines, or choose what "
            "to read with read_outlines(path, objects=...)."
        )
    if dropped:
        logger.warning("Read %d %s from %s. Left out %s.", len(rows), objects, path.name, left_out)
    table = pd.DataFrame(rows, columns=["label", "classification", "name", "geometry"])
    table.attrs["dropped"] = dict(dropped)
    return table


@contextmanager
def _without_collection() -> Iterator[None]:
    """JSON makes a list of each point, and the collector would walk them all again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _rows(path: Path, objects: str, dropped: Counter[str]) -> Iterator[tuple[Any, ...]]:
    for number, (feature, about) in enumerate(_features(read_json(path, _REMEDY), path), 1):
        stated = about.get("objectType") or about.get("object_type") or feature.get("id")
        if (kind := _KINDS.get(str(stated).lower(), "annotations")) != objects:
            dropped[kind] += 1
        elif (shape := _area(feature.get("geometry"), f"{path}, feature {number}")) is None:
            dropped[_NO_AREA] += 1
        else:
            classification, name = class_name(about.get("classification")), class_name(about.get("name"))
            yield (
                classification or name or class_name(about.get("label")) or UNCLASSIFIED,
                classification,
                name,
                shape,
            )


def _features(node: Any, path: Path) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Give each feature with its properties, and then the features that QuPath nests in it."""
    if isinstance(node, list):
        for child in node:
            yield from _features(child, path)
    elif isinstance(node, dict) and "features" in node:
        yield from _features(node["features"], path)
    elif isinstance(node, dict) and "geometry" in node and isinstance(node.get("properties") or {}, dict):
        about = node.get("properties") or {}
        yield node, about
        yield from _features(about.get("childObjects") or [], path)
    elif isinstance(node, dict) and ("coordinates" in node or "geometries" in node):
        yield {"geometry": node}, {}
    else:
        raise InputError(f"{path} is not GeoJSON: {node!r:.80} is no feature. {_REMEDY}")


def _area(geometry: Any, where: str) -> Any:
    import shapely

    if geometry is None:
        return None
    try:
        with np.errstate(invalid="ignore"):
            whole = _shape(geometry)
    except (
        shapely.errors.ShapelyError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
    ) as error:
        raise InputError(f"{where} has a malformed geometry: {error}. {_REMEDY}") from error
    if whole.geom_type in ("Polygon", "MultiPolygon") and whole.is_valid:
        return None if whole.is_empty else whole
    if not np.isfinite(shapely.get_coordinates(whole)).all():
        raise InputError(f"{where} has coordinates that are not finite numbers. {_REMEDY}")
    parts = polygons_of([whole])[0]
    return shapely.union_all(parts) if len(parts) else None


def _shape(geometry: Any) -> Any:
    """shapely's own `shape` takes a polygon's points one by one."""
    import shapely

    def polygon(rings: Any) -> Any:
        flat = (np.fromiter(chain.from_iterable(map(itemgetter(0, 1), ring)), np.float64) for ring in rings)
        shell, *holes = (shapely.linearrings(ring.reshape(-1, 2)) for ring in flat)
        return shapely.polygons(shell, holes or None)

    match geometry:
        case {"type": "Polygon", "coordinates": [[_, *_], *_] as rings}:
            return polygon(rings)
        case {"type": "MultiPolygon", "coordinates": [_, *_] as parts} if all(parts):
            return shapely.multipolygons(list(map(polygon, parts)))
    return shapely.force_2d(shapely.geometry.shape(geometry))
