"""What reading, applying and exporting outlines share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.options import listed

from ._slides import Slide, Slides
from ._tracing import trace

UNCLASSIFIED = "unclassified"


def class_name(classification: Any) -> str | None:
    """Spell a class as QuPath shows it, from any of the ways in which its releases store one."""
    if not isinstance(classification, Mapping):
        return None if pd.isna(classification) is True else str(classification).strip() or None
    names: Any = classification.get("names")
    if not pd.api.types.is_list_like(names):
        names = [classification.get("parentClass"), classification.get("name")]
    return ": ".join(filter(None, map(class_name, names))) or None


def polygons_of(geometries: Any) -> tuple[NDArray[np.object_], NDArray[np.intp]]:
    """Split geometries into valid polygons, each with the place of its source. Points and lines give none."""
    import shapely

    parts, sources = _simple_parts(np.array(geometries, dtype=object))
    is_invalid = ~shapely.is_valid(parts)
    parts[is_invalid] = shapely.make_valid(parts[is_invalid])
    parts, mended = _simple_parts(parts)
    has_area = shapely.area(parts) > 0
    return parts[has_area], sources[mended][has_area]


def _simple_parts(parts: NDArray[np.object_]) -> tuple[NDArray[np.object_], NDArray[np.intp]]:
    import shapely

    sources = np.arange(len(parts))
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts, places = shapely.get_parts(parts, return_index=True)
        sources = sources[places]
    return parts, sources


def by_slide(slides: Slides, given: Any, argument: str) -> list[tuple[Slide, Any]]:
    """Pair slides with the values of a dict by slide name. One slide needs no dict."""
    named = {slide.name: slide for slide in slides}
    if not isinstance(given, Mapping):
        if len(named) > 1:
            raise InputError(
                f"There are {len(named)} slides, each with its own coordinates. Give {argument} as a dict "
                f"with some or all of the keys {list(named)[:30]}."
            )
        return [(slide, given) for slide in slides]
    if not given or set(map(str, given)) - set(named):
        raise InputError(
            f"The keys of {argument}, {list(given)[:30]}, must be among the slides, {list(named)[:30]}. "
            "If those are not the slides, name their column with library_key."
        )
    return [(named[str(name)], value) for name, value in given.items()]


def labels_to_outline(slides: Slides, key: str, labels: Any) -> pd.Categorical:
    """Read a column as categories, with only `labels` left, if they are given."""
    obs = slides.adata.obs
    if not isinstance(key, str) or key not in obs:
        raise InputError(f"key={key!r} is not a column of obs. The columns are {list(obs)[:30]}.")
    groups = pd.Categorical(obs[key])
    if groups.categories.dtype.kind == "f":
        if np.any(groups.categories % 1 != 0):
            raise InputError(f"obs[{key!r}] holds fractions, not labels. Cut it first, as with pandas.cut.")
        groups = groups.rename_categories(int)
    groups = groups.rename_categories(str)
    if labels is None:
        return groups
    chosen = listed(labels)
    if unknown := [label for label in chosen if label not in groups.categories]:
        raise InputError(f"obs[{key!r}] has no labels {unknown}; it has {list(groups.categories)[:30]}.")
    return groups.set_categories(chosen)


def outline_table(slide: Slide, groups: pd.Categorical) -> pd.DataFrame:
    """Give a row for each label on the slide: its `label`, `n_spots` and `geometry`."""
    codes = groups.codes[slide.rows]
    sizes = np.bincount(codes[codes >= 0])
    rows = [
        (groups.categories[code], sizes[code], shape)
        for code, shape in trace(slide.xy, slide.layout, codes).items()
    ]
    return pd.DataFrame(rows, columns=["label", "n_spots", "geometry"])
