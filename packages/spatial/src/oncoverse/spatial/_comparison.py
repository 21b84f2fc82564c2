"""Compare values between each two regions of each slide."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from itertools import combinations
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.options import listed
from oncoverse.core.slots import MISSING, given, obs_groups
from oncoverse.core.statistics import wilcoxon

from ._dependence import MIN_SPOTS, Floats, SpatialTest
from ._layout import Points
from ._regions import REGIONS, on_tissue
from ._slides import Slides
from ._slope_tables import (
    CONSTANT,
    TESTED,
    TOO_FEW,
    across_slides,
    complete_parts,
    part_of,
    replicates_of,
    stack,
    with_qvalues,
)
from ._spatialdata import LINK

logger = logging.getLogger("oncoverse")
Test = Literal["spatial", "wilcoxon"]
MIN_GROUP = MIN_SPOTS // 2
MAX_GROUPS = 20
QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
_PAIR = ["key", "group", "other"]
_NUMBERS = ["difference", "ci_low", "ci_high", "sd", "effect", "pvalue", "qvalue"]
_COMPARISONS: dict[str, type] = dict.fromkeys(["slide", *_PAIR], str) | {"n": int, "n_other": int}
_COMPARISONS |= dict.fromkeys(_NUMBERS, float) | {"status": str}
_SUMMARY = {"slide": str, "key": str, "group": str, "n": int} | dict.fromkeys(["mean", *QUANTILES], float)


class Comparison:
    """Which regions to compare and how, checked before any value is read.

    Attributes
    ----------
    labels
        Each spot's region, or missing if it is left out.
    has_two_regions
        False where calls found no tumour, or nothing else.
    """

    def __init__(
        self, slides: Slides, groupby: str, groups: Sequence[str] | None, test: str, sample_key: str | None
    ) -> None:
        if test not in get_args(Test):
            raise InputError(f"test={test!r} is not one of {list(get_args(Test))}.")
        every = region_labels(slides, groupby, "groupby")
        sides = two_sides(every)
        if groups is None:
            names = [name for name in every.categories if name not in ("uncertain", MISSING)]
            names = sides if len(names) < 2 and sides else names
        else:
            names = listed(groups)
        if absent := [name for name in names if name not in (*every.categories, *sides)]:
            raise InputError(f"obs[{groupby!r}] has no {absent}, only {every.categories[:30].tolist()}.")
        if not 2 <= len(names) <= MAX_GROUPS:
            raise InputError(
                f"A comparison takes 2 to {MAX_GROUPS} regions, and obs[{groupby!r}] gives {len(names):,}: "
                f"{names[:5]}. Choose another groupby, or name the regions with groups."
            )
        if groups is None and set(names) == {"False", "True"}:
            names = ["True", "False"]
        self.labels = every.set_categories(names)
        self.has_two_regions = every.categories.isin(names).sum() > 1
        self.params = given(groupby=groupby, groups=names, test=test, sample_key=sample_key)
        self._slides, self._test, self._replicates = slides, test, replicates_of(slides, sample_key)

    def __call__(self, values: pd.DataFrame) -> dict[str, Any]:
        """Give the tables `comparisons`, `pooled`, `summary` and `slides`."""
        matrix, keys, names = values.to_numpy(np.float64), values.columns, self.labels.categories
        comparisons, summaries, counts = [], [], []
        for slide in self._slides:
            codes, own = self.labels.codes[slide.rows], matrix[slide.rows]
            counts.append((slide.name, len(codes), int(np.sum(codes < 0))))
            if not len(keys):
                continue
            for code, name in enumerate(names):
                summaries.append(
                    _summarise(own[codes == code]).assign(slide=slide.name, key=keys, group=name)
                )
            for first, second in combinations(range(len(names)), 2):
                rows = (codes == first) | (codes == second)
                found = _compare(own[rows], slide.xy[rows], codes[rows] == first, self._test)
                comparisons.append(
                    found.assign(slide=slide.name, key=keys, group=names[first], other=names[second])
                )
        table = with_qvalues(stack(comparisons, _COMPARISONS))
        if n_left_out := sum(count[-1] for count in counts):
            logger.info("Left out %d spots whose label is missing or not among %s.", n_left_out, list(names))
        if n_untested := int(np.sum(table.status == TOO_FEW)):
            logger.warning(
                "%d of %d comparisons have no p-value, since a region has under %d spots with a value.",
                *(n_untested, len(table), MIN_GROUP),
            )
        noise = table.sd**2 * (1 / table.n + 1 / table.n_other)
        pooled = across_slides(table, _PAIR, "difference", noise, self._replicates, ["sd"])
        return {
            "comparisons": table,
            "pooled": pooled.assign(effect=pooled.difference / pooled.sd),
            "summary": stack(summaries, _SUMMARY),
            "slides": pd.DataFrame(counts, columns=["slide", "n_spots", "n_left_out"]),
        }


def region_labels(slides: Slides, key: str, argument: str) -> pd.Categorical:
    remedy = f"Run spatial.tl.malignant_regions first, or name a column with {argument}."
    if key == "region" and key not in slides.adata.obs:
        raise InputError(f"obs has no 'region'. {remedy}")
    labels = obs_groups(slides.adata, str(key), argument)
    is_link = key == "region" and slides.adata.uns.get(LINK, {}).get("region_key") == key
    if is_link and len(labels.categories) <= len(slides) and not two_sides(labels):
        raise InputError(f"obs['region'] only ties the table to the SpatialData's elements. {remedy}")
    return on_tissue(slides, labels)


def two_sides(labels: pd.Categorical) -> list[str]:
    """Name the tumour and the rest, present or not, if these are region calls or booleans."""
    found = set(labels.categories) - {MISSING}
    return next((list(kind[:2]) for kind in (REGIONS, ("True", "False")) if found and found <= set(kind)), [])


def _summarise(values: Floats) -> pd.DataFrame:
    table, sizes = np.full((values.shape[1], 1 + len(QUANTILES)), np.nan), np.sum(~np.isnan(values), axis=0)
    for columns, rows in complete_parts(values):
        if rows.any():
            known = part_of(values, rows, columns).T
            table[columns] = np.vstack(
                [known.mean(axis=1), np.quantile(known, list(QUANTILES.values()), axis=1)]
            ).T
    return pd.DataFrame(table, columns=["mean", *QUANTILES]).assign(n=sizes)


def _compare(values: Floats, xy: Points, is_first: NDArray[np.bool_], test: str) -> pd.DataFrame:
    parts = [
        _compare_complete(part_of(values, rows, columns), xy[rows], is_first[rows], test).set_axis(columns)
        for columns, rows in complete_parts(values)
    ]
    return pd.concat(parts).sort_index()


def _compare_complete(values: Floats, xy: Points, is_first: NDArray[np.bool_], test: str) -> pd.DataFrame:
    first, second = values[is_first], values[~is_first]
    table = pd.DataFrame({"n": len(first), "n_other": len(second), "status": TOO_FEW}, range(values.shape[1]))
    if min(len(first), len(second)) < MIN_GROUP:
        return table
    table["difference"] = first.mean(axis=0) - second.mean(axis=0)
    table["sd"] = np.sqrt((first.var(axis=0) * len(first) + second.var(axis=0) * len(second)) / (len(xy) - 2))
    table["effect"] = table.difference / table.sd.where(table.sd > 0)
    if test == "spatial":
        _, table["ci_low"], table["ci_high"], table["pvalue"] = SpatialTest(xy, is_first)(values)
    else:
        ranked = wilcoxon(values, is_first, tie_correct=True, continuity=True)
        table["pvalue"] = np.where(np.ptp(values, axis=0) > 0, ranked.pvalue[1], np.nan)
    return table.assign(status=np.where(table.pvalue.isna(), CONSTANT, TESTED))
