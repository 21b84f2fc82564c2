from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.options import check_sizes, is_positive, listed
from oncoverse.core.slots import MISSING, check_new_key, earlier_params, given

from .._comparison import region_labels, two_sides
from .._regions import REGIONS
from .._results import write_result
from .._slides import Slide, Slides
from .._zones import (
    SMALLEST_NEST,
    ZONE_COLOURS,
    ZONES,
    Mask,
    signed_distances,
    tidied,
    tumour_side,
)

logger = logging.getLogger("oncoverse")
WIDTH = 200.0  # In microns.
MEASURED = "measured"
_LABELS = ("other", "tumour", "unknown")


def margins(
    adata: Any,
    *,
    region_key: str = "region",
    label: str | Sequence[str] | None = None,
    unknown: str | Sequence[str] = "uncertain",
    width: float | None = None,
    min_size: int | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "margins",
) -> None:
    """Measure each spot's signed distance to the tumour's boundary, and name its zone.

    The boundary runs halfway between tumour spots and their neighbours that are not tumour, so the edge of
    the tissue is no boundary. See :doc:`/spatial_margins`.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    region_key, label
        A column of `obs`, and its values that mean tumour: by default `True` or `"malignant"`.
    unknown
        Values that mean neither. Those spots, and spots without a value, take the side of the nearest
        labelled spot; if both sides are as near, they are outside.
    width
        Of each margin, in microns if the slides' scale is known and otherwise in the coordinates' units. By
        default 200 µm; with no scale, the spacing of 2 spots or 15 cells.
    min_size
        If over 1, each spot follows the majority around it, and nests and holes of fewer spots are removed.
        By default 20 for single cells and bins under 50 µm, and 1 for spots, which keeps their labels.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    key_added
        The name of the results, in place of `margins`.

    Returns
    -------
    Nothing. Writes:

    `obs["margins_distance"]`
        Negative inside the tumour and positive outside. NaN on a slide without a boundary.
    `obs["margins_zone"]`
        `core`, `inner margin`, `outer margin` or `distant`; missing where the distance is.
    `obs["margins_label"]`
        How the spot's label was read: `tumour`, `other` or `unknown`. It shows :func:`gradients` a change.
    `uns["margins"]`
        `params`; `unit`; and `slides`, with each one's `status` (`measured`, `no tumour`, `no nest`,
        `all tumour` or `no contact`), `width`, `min_size`, `n_unknown`, and `n_moved` to the other side.
    `uns["margins_zone_colors"]`
        Colours for scanpy's plots.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added, str(region_key).removesuffix("_zone"))
    if region_key == f"{key_added}_label":
        raise InputError(f"The result would overwrite obs[{region_key!r}], the regions. Change key_added.")
    if width is not None and not is_positive(width):
        raise InputError(f"width must be a positive distance in {slides.unit}, not {width!r}.")
    check_sizes(1, **given(min_size=min_size))
    labels = region_labels(slides, region_key, "region_key")
    tumour = _tumour_labels(labels, region_key, label)
    read = _read(labels, tumour, unknown)
    is_tumour, is_unknown = read == "tumour", read == "unknown"

    widths = np.array([float(width or _default_width(slides, slide)) for slide in slides])
    sizes = np.array(
        [min_size or (1 if slide.resolution() == "spots" else SMALLEST_NEST) for slide in slides]
    )
    on_slide = slides.libraries.codes
    is_inside = tidied(slides, tumour_side(slides, is_tumour, is_unknown), sizes[on_slide])
    distances = signed_distances(slides, is_inside)
    is_near = np.abs(distances) <= widths[on_slide] * (1 + 1e-9)
    zones = np.where(np.isnan(distances), -1, np.where(is_inside, is_near, 3 - is_near))

    table = pd.DataFrame({"slide": [slide.name for slide in slides], "width": widths, "min_size": sizes})
    table["status"] = [
        _status(is_tumour[one.rows], is_inside[one.rows], zones[one.rows].max() >= 0)
        for one in slides.tissues()
    ]
    table["n_unknown"] = np.bincount(on_slide, is_unknown).astype(int)
    table["n_moved"] = np.bincount(on_slide, (is_inside != is_tumour) & ~is_unknown).astype(int)
    if len(lost := table[table.status != MEASURED]):
        reasons = ", ".join(f"{row.slide}: {row.status}" for row in lost.head(10).itertuples())
        logger.warning(
            "%d of %d slides have no boundary, and so no distances (%s).", len(lost), len(table), reasons
        )
    params = given(
        region_key=region_key, label=tumour, unknown=listed(unknown), width=width, min_size=min_size
    )
    zone = pd.Categorical.from_codes(zones, pd.Index(ZONES, dtype=object))
    write_result(
        *(slides, "tl.margins", key_added, params, {"slides": table, "unit": slides.unit}),
        obs={f"{key_added}_distance": distances, f"{key_added}_zone": zone, f"{key_added}_label": read},
        uns={f"{key_added}_zone_colors": np.array(ZONE_COLOURS, dtype=object)},
    )


def refresh_margins(
    data: Any, slides: Slides, key: str, region_key: str | None, table_key: str | None
) -> None:
    """Measure margins that are missing or outdated. A subset keeps its distances, as it keeps its labels."""
    obs, earlier = slides.adata.obs, earlier_params(slides.adata, key)
    options: dict[str, Any] = {"region_key": region_key or "region"}
    if "region_key" in earlier and region_key in (None, earlier["region_key"]):
        options = {name: value for name, value in earlier.items() if name != "library_key"}
        if {f"{key}_distance", f"{key}_label"} <= set(obs.columns):
            if options["region_key"] not in obs:
                return
            labels = region_labels(slides, options["region_key"], "region_key")
            now = _read(labels, listed(options["label"]), options["unknown"])
            if np.array_equal(np.asarray(now), np.asarray(obs[f"{key}_label"])):
                return
            logger.warning("obs[%r] has changed, so the margins are measured again.", options["region_key"])
    margins(data, library_key=slides.library_key, table_key=table_key, key_added=key, **options)


def _read(labels: pd.Categorical, tumour: list[str], unknown: Any) -> pd.Categorical:
    codes = np.select([labels.isin(tumour), labels.isin([*listed(unknown), MISSING])], [1, 2])
    return pd.Categorical.from_codes(codes, pd.Index(_LABELS, dtype=object))


def _tumour_labels(labels: pd.Categorical, region_key: str, label: Any) -> list[str]:
    sides = two_sides(labels)
    found = (set(labels.categories) - {MISSING}) or {REGIONS[0]}
    wanted, found = listed([*sides, REGIONS[0]][0] if label is None else label), found | set(sides)
    if not wanted or not set(wanted) <= found:
        raise InputError(
            f"obs[{region_key!r}] has no {sorted(set(wanted) - found)}, only {sorted(found)[:30]}. "
            "Name the tumour's values with label."
        )
    return wanted


def _default_width(slides: Slides, slide: Slide) -> float:
    return (
        WIDTH if slides.unit == "µm" else slide.layout.spacing * (2 if slide.resolution() == "spots" else 15)
    )


def _status(is_tumour: Mask, is_inside: Mask, has_boundary: bool) -> str:
    if has_boundary:
        return MEASURED
    if not is_inside.any():
        return "no nest" if is_tumour.any() else "no tumour"
    return "all tumour" if is_inside.all() else "no contact"
