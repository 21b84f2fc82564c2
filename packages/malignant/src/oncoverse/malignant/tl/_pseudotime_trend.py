from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncoverse.core.counts import ratio
from oncoverse.core.errors import InputError
from oncoverse.core.expression import Scale, rna_of
from oncoverse.core.options import check_sizes
from oncoverse.core.samples import SampleKey, Samples, find_samples
from oncoverse.core.slots import check_new_key, given, members
from oncoverse.core.statistics import benjamini_hochberg
from oncoverse.core.values import numbers_of, read_values

from .._curves import Floats, curve_over_cells, curve_within_samples, pooled_correlation, rank_trends

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
N_POINTS = 50
MAX_BETWEEN = 0.5
DRAWN_QUANTILES = (0.02, 0.98)  # A few outliers often hold most of the range of a diffusion pseudotime.


def pseudotime_trend(
    adata: AnnData,
    keys: str | Sequence[str] = "risk_score",
    *,
    time_key: str = "dpt_pseudotime",
    sample_key: SampleKey = None,
    align: bool | None = None,
    min_cells: int = 20,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "pseudotime_trend",
    n_jobs: int | None = None,
) -> None:
    """Fit and test the trend of scores or genes along a pseudotime, within samples where there are some.

    A pseudotime is made from the genes, so genes and their scores follow it partly by construction: the
    tests say that a trend is consistent, not that the trajectory is real. See :doc:`/therapy_states`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    keys
        Numeric columns of `obs`, columns of a table in `obsm`, the name of such a table for all its
        columns, or genes, which are read as log1p of counts per 10,000.
    time_key
        The column of `obs` that holds the pseudotime, as :func:`scanpy.tl.dpt` writes it. Cells whose time
        is missing or infinite, as for those that the root cannot reach, are left out.
    sample_key
        The column of patients or samples, which are the unit of the tests and the band. By default a column
        that plainly names them, if there is one. False makes cells the unit.
    align
        Whether the curves run over each cell's place in its own sample's order, from 0 to 1, in place of its
        time. By default they do if samples explain over half the variance of time, as with malignant cells
        that cluster by patient: one curve across them would be guesswork. The tests are the same either way.
    min_cells
        A sample with fewer cells is left out.
    layer, use_raw, scale
        The matrix that genes are read from and its scale; by default both are worked out. See :doc:`/input`.
    key_added
        Where to store the result, in place of `pseudotime_trend`.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes `uns["pseudotime_trend"]`:

    `tests`
        For each `key`: the `unit` and its `n`; Spearman's `rho` with time, averaged over samples, its 95%
        interval `rho_low` to `rho_high`, `pvalue` and `qvalue`; `rho_middle`, `pvalue_middle` and
        `qvalue_middle`, the same for being higher in the middle than at the ends.
    `curves`
        For each `key` and `time`: the `fit`, and its pointwise 95% band from `low` to `high`.
    `samples`
        For each `key` and `sample`: `n_cells`, the `start` and `end` of their times, and their `rho`.
    `params`, `input`
        The parameters, with `align` as used; how many cells were left out, and why, and
        `share_between_samples`, of the variance of time.
    """
    whole, adata = adata, rna_of(adata)
    check_new_key(key_added, time_key)
    check_sizes(10, min_cells=min_cells)
    if not isinstance(time_key, str) or time_key not in adata.obs:
        raise InputError(
            f"time_key={time_key!r} is not a column of obs. Run scanpy.tl.dpt with uns['iroot'] set, or "
            "name the column that holds another tool's pseudotime."
        )
    time = numbers_of(time_key, adata.obs[time_key])
    samples = find_samples(whole, sample_key)
    values = read_values(adata, keys, layer=layer, use_raw=use_raw, scale=scale, n_jobs=n_jobs)
    if n_untimed := int(np.isnan(time).sum()):
        logger.warning("Left out %d cells whose %s is infinite or missing.", n_untimed, time_key)
    between = _share_between(time, samples)
    if align is None and (align := between > MAX_BETWEEN):
        logger.warning(
            "Samples explain %.0f%% of the variance of %s, so curves follow the order within each sample.",
            *(100 * between, time_key),
        )

    align = bool(align)

    # Keys that miss the same cells are fitted together.
    is_known = values.notna().to_numpy() & (np.isfinite(time) & (samples.codes >= 0))[:, None]
    patterns = pd.factorize(np.array([bits.tobytes() for bits in np.packbits(is_known, axis=0).T], object))[0]
    parts = [
        _fit(np.where(is_known[:, own[0]], time, np.nan), values.iloc[:, own], samples, min_cells, align)
        for own in members(patterns, int(patterns.max()) + 1)
    ]
    if all(curves is None for _, curves, _ in parts):
        raise InputError(
            f"No trend can be fitted: it takes {min_cells} cells that have a value and differ in {time_key}"
            + (f", in each of two samples of obs[{samples.key!r}]" if samples.key else "")
            + ". Check the root and the keys, lower min_cells, or pass sample_key=False to test cells."
        )
    place = {key: number for number, key in enumerate(values.columns)}
    tests, curves, by_sample = (
        pd.concat(tables).sort_values("key", key=lambda key: key.map(place), kind="stable", ignore_index=True)
        for tables in zip(*parts, strict=True)
    )
    if unfitted := tests.key[tests.n_cells == 0].tolist():
        logger.warning("%d keys have values in too few cells for a trend: %s.", len(unfitted), unfitted[:5])
    for suffix in ("", "_middle"):
        after = list(tests.columns).index(f"pvalue{suffix}") + 1
        tests.insert(after, f"qvalue{suffix}", benjamini_hochberg(tests[f"pvalue{suffix}"]))
    n_unused = adata.n_obs - n_untimed - int(tests.n_cells.max())
    if n_unused:
        logger.warning("Left out %d cells that lack a value, or a sample of %d cells.", n_unused, min_cells)
    adata.uns[key_added] = {
        "params": given(time_key=time_key, sample_key=samples.key, align=align, min_cells=min_cells),
        "input": values.attrs.get("input", {})
        | {"n_cells_without_time": n_untimed, "n_cells_unused": n_unused, "share_between_samples": between},
        "tests": tests,
        "curves": curves,
        "samples": by_sample,
    }


def _share_between(time: Floats, samples: Samples) -> float:
    is_used = np.isfinite(time) & (samples.codes >= 0)
    known = pd.Series(time[is_used])
    return float(ratio(known.groupby(samples.codes[is_used]).transform("mean").var(), known.var()))


def _fit(
    time: Floats, table: pd.DataFrame, samples: Samples, min_cells: int, align: bool
) -> tuple[pd.DataFrame, pd.DataFrame | None, pd.DataFrame | None]:
    """Give the tests, curves and samples of keys that have a value wherever there is a time."""
    keys, values = table.columns.to_numpy(), table.to_numpy()
    groups = members(np.where(np.isnan(time), -1, samples.codes), len(samples.names))
    used = {
        name: own
        for name, own in zip(samples.names, groups, strict=True)
        if len(own) >= min_cells and np.ptp(time[own]) > 0
    }
    about = pd.DataFrame({"key": keys, "unit": samples.unit, "n_cells": 0, "n": 0})
    if len(used) < (2 if samples.key else 1):
        return about, None, None
    cells = np.concatenate(list(used.values()))
    along, middle = zip(*(rank_trends(time[own], values[own]) for own in used.values()), strict=True)
    by_sample = pd.concat(
        pd.DataFrame({"key": keys, "sample": name, "n_cells": len(own)}).assign(
            start=time[own].min(), end=time[own].max(), rho=trend.rho
        )
        for (name, own), trend in zip(used.items(), along, strict=True)
    )
    if align:
        by_time = pd.Series(time).groupby(samples.codes)
        time = ((by_time.rank() - 0.5) / by_time.transform("count")).to_numpy()
    first, last = np.quantile(time[cells], DRAWN_QUANTILES)
    grid = np.linspace(first, last, N_POINTS)
    if samples.key:
        fit, half = curve_within_samples(time, values, grid, list(used.values()))
        trend, peak = (pooled_correlation(np.array([one.rho for one in each])) for each in (along, middle))
    else:
        fit, half = curve_over_cells(time[cells], values[cells], grid)
        trend, peak = along[0], middle[0]
    tests = about.assign(n_cells=len(cells), **trend, rho_middle=peak.rho, pvalue_middle=peak.pvalue)
    bands = {"fit": fit, "low": fit - half, "high": fit + half}
    curves = pd.DataFrame({"key": np.repeat(keys, N_POINTS), "time": np.tile(grid, len(keys))})
    return tests, curves.assign(**{name: band.T.ravel() for name, band in bands.items()}), by_sample
