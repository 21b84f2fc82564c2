from __future__ import annotations

import logging
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Scale
from oncoverse.core.gene_sets import GeneSets
from oncoverse.core.slots import check_new_key, given
from oncoverse.core.values import find_columns

from .._results import record_of, write_result
from .._sampling import of_rows
from .._set_scores import Reading, SetMethod, keys_and_sets
from .._slides import Slides
from .._slope_tables import TESTED, TOO_FEW, across_slides, replicates_of, stack, with_qvalues
from .._trends import Axis, is_expressed
from .._zones import REACH
from ._margins import MEASURED, refresh_margins

logger = logging.getLogger("oncoverse")
_NUMBERS = ["mean", "slope", "ci_low", "ci_high", "effect", "pvalue", "qvalue"]
_TRENDS = (
    {"slide": str, "key": str, "n": int} | dict.fromkeys(_NUMBERS, float) | {"status": str, "measure": str}
)
_PROFILES = {"slide": str, "key": str, "distance": float, "n": int, "mean": float}
MAX_BANDS = 100
_OF_GENES = "counts per 10,000"
_OF_SETS = {"relative": "relative score", "module": "module score", "mean": "log1p of counts per 10,000"}


def gradients(
    adata: Any,
    keys: str | Sequence[str] | None = None,
    *,
    gene_sets: GeneSets | None = None,
    method: SetMethod = "relative",
    within: tuple[float, float] | None = None,
    n_bands: int = 12,
    region_key: str | None = None,
    margins_key: str = "margins",
    sample_key: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "gradients",
    n_jobs: int | None = None,
) -> None:
    """Test genes, signatures or any values for a trend along the distance to the tumour's boundary.

    The test allows for the likeness of neighbouring spots. See :doc:`/spatial_margins`.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    keys
        Genes, read as counts per 10,000; numeric columns of `obs`; DataFrames in `obsm` or their columns.
        With neither these nor `gene_sets`, every gene that 10 of a slide's spots detect.
    gene_sets, method
        Sets to score and test, as in :func:`phenotypes`.
    within
        The distances to keep. By default 2.5 margin widths, or 500 µm, on either side of the boundary. A mere
        step there makes a trend too: `(0, 1000)` asks about the first millimetre outside the tumour alone,
        and `(-np.inf, 0)` about its inside.
    n_bands
        About how many bands a profile has. None is narrower than the spots' spacing. Tests do not use them.
    region_key, margins_key
        The distances are those that :func:`margins` stored under `margins_key`. It is run with its defaults
        if there are none, or if they are from another column than a given `region_key`; and again with
        its own options if any spot's label has changed. A subset of the spots keeps its distances.
    sample_key
        A column of `obs` that names each slide's patient. Slides of one patient then count once in `pooled`.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    key_added
        The name of the results.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes what :func:`margins` does, if it runs, and:

    `uns["gradients"]`
        `params`, `unit`, and tables. `trends` has a row for each `slide` and `key`, the surest first: `n`
        spots, their `mean`, the `slope` for each unit of distance (positive if values rise from the core
        outwards) with its 95% interval `ci_low` to `ci_high`, `effect` (the slope in standard deviations of
        both, like a correlation), `pvalue`, `qvalue` (within the slide), `status` and the values' `measure`.
        `profiles` has the `mean` of each band's `n` spots at their mean `distance`. `pooled` tests `effect`
        across slides. `slides` has each one's `status`, the distances kept (`low` to `high`) and
        `n_left_out`. Also `input` and `coverage`, where they apply.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added, margins_key)
    _check_options(within, n_bands)
    replicates, reading = replicates_of(slides, sample_key), Reading(layer, use_raw, scale, n_jobs)
    is_every_gene = keys is None and gene_sets is None
    measures: dict[str, str] = {}
    if is_every_gene:
        expression = reading.expression(slides)
        expression.warn_if_scale_assumed()
        record: dict[str, Any] = {"input": expression.provenance()}
        is_kept = is_expressed(expression, n_jobs)
    else:
        values, record = keys_and_sets(slides, keys, gene_sets, method, reading)
        is_kept = np.ones(len(values), dtype=bool)
        named = {} if keys is None else find_columns(slides.adata, keys)
        measures = dict.fromkeys(values.columns[len(named) :], _OF_SETS.get(method, ""))
        measures |= {name: "value" for name, column in named.items() if column is not None}

    refresh_margins(adata, slides, margins_key, region_key, table_key)
    outline = record_of(slides.adata, margins_key, "tl.margins")
    measured = outline["slides"].set_index("slide")
    distances = np.asarray(slides.adata.obs[f"{margins_key}_distance"], dtype=np.float64)

    trends, profiles, counts = [], [], []
    for number, slide in enumerate(slides):
        reach = REACH * measured.width.get(slide.name, measured.width.max())
        low, high = (-reach, reach) if within is None else map(float, within)
        is_own = is_kept & (slides.libraries.codes == number)
        is_own &= (distances >= low - 1e-9 * reach) & (distances <= high + 1e-9 * reach)
        own = distances[is_own]
        step = max(np.ptp(own) / n_bands if len(own) else 0, slide.layout.spacing * slides.scale(slide))
        axis, reason = Axis(slides.xy[is_own], own, step), measured.status.get(slide.name, MEASURED)
        status = TESTED if axis.is_testable else TOO_FEW if reason == MEASURED else reason
        counts.append((slide.name, status, low, high, len(slide.rows) - len(own)))
        if status != TESTED:
            logger.warning("Slide %r has no gradients: %s.", slide.name, status)
            continue
        if is_every_gene:
            found = [axis.of_genes(of_rows(expression, np.flatnonzero(is_own)), n_jobs)]
        else:
            found = list(axis.of_columns(values[is_own]))
        trends.append(pd.concat([one for one, _ in found]).assign(slide=slide.name))
        trends[-1]["measure"] = [measures.get(name, _OF_GENES) for name in trends[-1].key]
        profiles += [one.assign(slide=slide.name) for _, one in found if len(one)]

    table = with_qvalues(stack(trends, _TRENDS)).sort_values(["slide", "pvalue"], ignore_index=True)
    pooled = across_slides(table, ["key"], "effect", 1 / table.n, replicates).sort_values(
        "pvalue", ignore_index=True
    )
    record |= {
        "trends": table,
        "pooled": pooled,
        "profiles": stack(profiles, _PROFILES),
        "unit": outline["unit"],
    }
    record["slides"] = pd.DataFrame(counts, columns=["slide", "status", "low", "high", "n_left_out"])
    params = {"n_bands": int(n_bands), "margins_key": margins_key}
    params |= given(method=None if gene_sets is None else method, sample_key=sample_key)
    write_result(slides, "tl.gradients", key_added, params, record)


def _check_options(within: Any, n_bands: int) -> None:
    if not (isinstance(n_bands, Integral) and 2 <= n_bands <= MAX_BANDS):
        raise InputError(f"n_bands must be a whole number from 2 to {MAX_BANDS}, not {n_bands!r}.")
    try:
        low, high = (0, 1) if within is None else map(float, within)
    except TypeError, ValueError:
        low = high = np.nan
    if not low < high:
        raise InputError(f"within must be a lower and a higher distance, such as (0, 1000), not {within!r}.")
