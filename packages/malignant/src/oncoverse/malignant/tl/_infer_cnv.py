from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.expression import Expression, Scale, rna_of
from oncoverse.core.options import listed
from oncoverse.core.slots import check_key, given, members, obs_groups, write_columns

from .._calls import COLOURS, MALIGNANT, NORMAL, UNCERTAIN
from .._cnv.genome import Genome
from .._cnv.kernels import BINS_A_WINDOW
from .._cnv.profiles import MIN_DETECTED, MIN_REFERENCE, Profiler, Profiles
from .._cnv.reference import LEUKOCYTE_GENES, MIN_LEUKOCYTE_GENES, find_reference, holds_tumour
from .._cnv.score import MAX_DIPLOID, bimodal_threshold, cell_scores
from .._outcomes import classified_samples

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
CNV_CALLS = ("aneuploid", "diploid", "uncertain")  # In the order of the classifier's calls.
_BIMODAL, _NOT_BIMODAL = "bimodal", "not bimodal"
_TOO_FEW, _MIXED = "too few reference cells", "mixed reference"
_REMEDY = (
    f"A sample needs {MIN_REFERENCE} normal cells that detect {MIN_DETECTED} genes or "
    "more, and no tumour cells among them. Keep its immune and stromal cells, and name them with "
    "reference_key and reference_cat. To share them among samples, name them and leave out sample_key."
)


def infer_cnv(
    adata: AnnData,
    *,
    reference_key: str | None = None,
    reference_cat: str | Sequence[str] | None = None,
    sample_key: str | None = None,
    window_size: int = 100,
    dynamic_threshold: float | None = 1.5,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "cnv",
    n_jobs: int | None = None,
) -> None:
    """Infer gains and losses along the autosomes, from expression relative to normal cells.

    Give it the whole tumour, immune and stromal cells included. Gene positions ship with the package.
    A sample without a sound reference gets no result, and if no sample has one, that is an error.
    See :doc:`/copy_number` for the method and its accuracy.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
        Human or mouse; at least 3,000 genes on autosomes.
    reference_key, reference_cat
        A column of `obs`, and the value or values in it that mark normal cells. With several, expression
        between the lowest and the highest of their means counts as no change. By default the reference is
        the cells that the default model gives a probability of malignancy of 0.1 or less.
    sample_key
        A column of `obs`. Each sample then has its own reference, and the result that it would have alone.
        With an automatic reference, it is by default the one that :func:`classify` was given.
    window_size
        Genes in a window, a multiple of 10. Windows lie a tenth of that apart.
    dynamic_threshold
        Windows within this many standard deviations of zero are set to zero. `None` keeps all, at about
        eight times the memory. Scores and calls do not depend on it, nor on `window_size`.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    key_added
        The name of the results, in place of `cnv`.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `obsm["X_cnv"]`
        Sparse, cells by windows, as infercnvpy stores it. The row of a cell without a score is empty.
    `obsm["cnv_arms"]`
        A DataFrame of cells by chromosome arms: log expression relative to the reference, as a share.
    `obs["cnv_score"]`
        How far the cell's arms are from the reference; the median reference cell has 1. NaN for a cell that
        detects under 100 genes, or whose sample has no sound reference.
    `obs["cnv_call"]`
        `aneuploid` or `diploid`, by the valley of a sample's bimodal scores. `uncertain` for a cell without
        a score, for one between 1.6 and a higher valley, and for every cell of a sample that is not bimodal.
    `obs["cnv_reference"]`
        Whether the cell was in the reference.
    `uns["cnv"]`
        `params`; `input`; `chr_pos`, each chromosome's first window; and three tables: `windows`, `arms` and
        `samples`, with each sample's `status`, `threshold` and counts.
    `uns["cnv_call_colors"]`
        Colours for scanpy's plots.
    """
    adata = rna_of(adata)
    check_key(key_added)
    _check_options(window_size, dynamic_threshold)
    is_automatic = reference_key is None and reference_cat is None
    if is_automatic and sample_key is None:
        sample_key = classified_samples(adata, "malignancy")
    samples = obs_groups(adata, sample_key, "sample_key")
    codes = samples.codes.astype(np.int64)
    named = None if is_automatic else named_reference(adata, reference_key, reference_cat)
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    genome = Genome(expression.genes, int(window_size))
    kinds = find_reference(expression, codes, n_jobs) if named is None else named

    markers = expression.genes.locate_symbols(LEUKOCYTE_GENES) if is_automatic else np.empty(0, np.int32)
    profiler = Profiler(expression, genome, codes, kinds, markers, n_jobs)
    if profiler.n_reference.max() < MIN_REFERENCE:
        found = "the model is sure of too few" if is_automatic else f"at most {profiler.n_reference.max()}"
        raise InputError(f"There are too few reference cells ({found}). {_REMEDY}")
    profiles = profiler.profiles(dynamic_threshold)
    is_reference = (kinds >= 0) & profiler.is_deep
    is_immune = profiler.n_markers >= MIN_LEUKOCYTE_GENES if is_automatic else None
    scores, calls, table = _call_samples(profiles, samples, is_reference, is_immune)
    _report(table)
    expression.warn_if_scale_assumed()
    _blank(profiles, np.isnan(scores))

    params: dict[str, Any] = {"window_size": int(window_size), "dynamic_threshold": dynamic_threshold or 0.0}
    if not is_automatic:
        params |= given(reference_key=reference_key, reference_cat=sorted(listed(reference_cat)))
    counts = {"n_genes_placed": genome.n_genes, "n_shallow_cells": int(np.sum(~profiler.is_deep))}
    adata.obsm[f"X_{key_added}"] = profiles.windows
    adata.obsm[f"{key_added}_arms"] = pd.DataFrame(
        profiles.arm_changes, adata.obs_names, genome.arms.arm.tolist()
    )
    columns = {
        "score": scores,
        "call": pd.Categorical.from_codes(calls, pd.Index(CNV_CALLS, dtype=object)),
        "reference": is_reference & np.isfinite(scores),
    }
    write_columns(adata, key_added, {f"{key_added}_{name}": values for name, values in columns.items()})
    for record in adata.uns.values():
        if (
            isinstance(record, dict)
            and "clones" in record
            and record.get("params", {}).get("cnv_key") == key_added
        ):
            record["is_outdated"] = True
    adata.uns[key_added] = {
        "params": params | given(sample_key=sample_key),
        "input": expression.provenance() | counts,
        "chr_pos": genome.chr_pos,
        "windows": genome.windows,
        "arms": genome.arms.reset_index(drop=True),
        "samples": table,
    }
    adata.uns[f"{key_added}_call_colors"] = np.array(COLOURS, dtype=object)


def _check_options(window_size: int, dynamic_threshold: float | None) -> None:
    if not isinstance(window_size, int | np.integer) or window_size < 1 or window_size % BINS_A_WINDOW:
        raise InputError(f"window_size must be a multiple of 10 genes, such as 100; got {window_size!r}.")
    if dynamic_threshold is not None and not 0 <= dynamic_threshold < np.inf:
        raise InputError(f"dynamic_threshold must be 0 or more, or None; got {dynamic_threshold!r}.")


def named_reference(adata: AnnData, key: str | None, categories: object) -> NDArray[np.int64]:
    if key is None or categories is None:
        raise InputError(
            "Give reference_key, a column of obs, together with reference_cat, its values that mark normal "
            "cells. Leave both out to have normal cells found for you."
        )
    groups, wanted = obs_groups(adata, key, "reference_key"), sorted(listed(categories))
    absent = [label for label in wanted if label not in groups.categories]
    if absent or not wanted:
        raise InputError(
            f"reference_cat={absent} is not in obs[{key!r}], which holds {groups.categories[:30].tolist()}."
        )
    return pd.Index(wanted).get_indexer(groups.categories)[groups.codes]


def _call_samples(
    profiles: Profiles,
    samples: pd.Categorical,
    is_reference: NDArray[np.bool_],
    is_immune: NDArray[np.bool_] | None,
) -> tuple[NDArray[np.float32], NDArray[np.int8], pd.DataFrame]:
    """Score and call each sample. With `is_immune`, check its reference too."""
    scores, calls = np.full(len(samples), np.nan, np.float32), np.full(len(samples), UNCERTAIN, np.int8)
    rows = []
    for name, everyone in zip(
        samples.categories, members(samples.codes, len(samples.categories)), strict=True
    ):
        cells = everyone[np.isfinite(profiles.arm_z[everyone, 0])]
        status, threshold = _TOO_FEW, np.nan
        if len(cells):
            z = profiles.arm_z[cells]
            own = cell_scores(z, is_reference[cells])
            threshold = bimodal_threshold(own)
            is_high = own >= threshold
            status = _BIMODAL if is_high.any() else _NOT_BIMODAL
            if is_immune is not None and holds_tumour(z, is_reference[cells], is_high, is_immune[cells]):
                status, threshold = _MIXED, np.nan
            else:
                scores[cells] = own
            if status == _BIMODAL:
                calls[cells] = np.select([is_high, own < MAX_DIPLOID], [MALIGNANT, NORMAL], UNCERTAIN)
        counts = (len(everyone), is_reference[everyone].sum(), np.sum(calls[everyone] == MALIGNANT))
        rows.append((name, status, threshold, *counts))
    columns = ["sample", "status", "threshold", "n_cells", "n_reference", "n_aneuploid"]
    return scores, calls, pd.DataFrame(rows, columns=columns)


def _report(table: pd.DataFrame) -> None:
    failed = table[table.status.isin([_TOO_FEW, _MIXED])]
    reasons = ", ".join((failed["sample"].astype(str) + ": " + failed.status.astype(str)).head(5))
    if len(failed) == len(table):
        raise InputError(f"There is no sound reference ({reasons}). {_REMEDY}")
    if len(failed):
        warnings.warn(
            f"{len(failed)} of {len(table)} samples, with {failed.n_cells.sum():,} cells, have no result "
            f"({reasons}). {_REMEDY}",
            OncoverseWarning,
            stacklevel=3,
        )
    if flat := table["sample"][table.status == _NOT_BIMODAL].tolist():
        logger.warning(
            "Copy-number scores are not bimodal in %s, so no cell is called there. Pooled tumours can hide "
            "the valley: name them with sample_key.",
            flat[:10],
        )


def _blank(profiles: Profiles, is_blank: NDArray[np.bool_]) -> None:
    windows = profiles.windows
    profiles.arm_changes[is_blank] = np.nan
    if np.diff(windows.indptr)[is_blank].any():
        windows.data[np.repeat(is_blank, np.diff(windows.indptr))] = 0
        windows.eliminate_zeros()
