from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.expression import Scale
from oncoverse.core.gene_sets import GeneSets
from oncoverse.core.slots import check_new_key, given

from .._comparison import Comparison, Test
from .._copy_number import ARMS, SCORE, is_copy_number, matched_copy_number
from .._results import write_result
from .._set_scores import Reading, SetMethod, keys_and_sets
from .._slides import Slides

logger = logging.getLogger("oncoverse")
_STORED = "To compare stored values, which move with depth, write 'obs:cnv_score' or 'cnv_arms:17q'."


def compare_regions(
    adata: Any,
    keys: str | Sequence[str] | None = None,
    groupby: str = "region",
    *,
    gene_sets: GeneSets | None = None,
    method: SetMethod = "relative",
    test: Test = "spatial",
    groups: Sequence[str] | None = None,
    normal: str | Sequence[str] = "normal",
    sample_key: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "compare_regions",
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> None:
    """Compare copy number and signature activity, or any values, between each two regions.

    See :doc:`/spatial_margins` for what a difference in copy number can and cannot show.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    keys
        Numeric columns of `obs`, DataFrames in `obsm` or their columns, and genes, which are compared as
        counts per 10,000. By default `cnv_score`, each arm of `cnv_arms` and, without `gene_sets`, the stored
        signature scores: `obsm["phenotypes"]` and every `obsm["score_..."]`. `cnv_score`, `cnv_arms` and arms
        such as `17q` are always inferred afresh, from regions thinned to the same depths. `obs:cnv_score` and
        `cnv_arms:17q` read stored values instead, with whatever depth adds to them.
    groupby, groups, test, sample_key
        As in :func:`phenotypes`.
    gene_sets, method
        Sets to score and compare as well, as in :func:`phenotypes`.
    normal
        The labels of normal tissue, for copy number. A random half of their spots on each slide, and at least
        24, is the reference, and is not counted in `cnv_score`.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    key_added
        The name of the results.
    rng
        A seed or generator for that half and for the thinning.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `uns["compare_regions"]`
        `params`, and the tables of :func:`phenotypes`. With copy number, `depths` has each region's `median`
        molecules a spot, and `median_matched` after thinning. `copy_number_skipped` says why, if it was.
    `obsm["compare_regions"]`
        With copy number, the values that were compared: `matched_cnv_score`, `matched_1p` and so on.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added, "cnv", ARMS)
    compare = Comparison(slides, groupby, groups, test, sample_key)
    reading, table, is_default = Reading(layer, use_raw, scale, n_jobs), slides.adata, keys is None
    if keys is None:
        stored = [key for key in table.obsm if gene_sets is None and _holds_scores(key, table.obsm[key])]
        keys = [SCORE, ARMS, *stored]
    names = list(keys) if pd.api.types.is_list_like(keys) else [str(keys)]
    inferred, others = list(filter(is_copy_number, names)), [key for key in names if not is_copy_number(key)]
    values, obsm = pd.DataFrame(index=table.obs_names), {}
    record: dict[str, Any] = {}
    if others or gene_sets is not None or not inferred:
        values, record = keys_and_sets(slides, others or (None if names else []), gene_sets, method, reading)
        values = _without_reference(values, table.obs)
    if inferred:
        try:
            matched, about = matched_copy_number(slides, compare.labels, normal, reading, rng)
        except InputError as error:
            if not is_default:
                raise InputError(f"{inferred} cannot be inferred. {error} {_STORED}") from error
            if values.empty and compare.has_two_regions:
                raise InputError(
                    f"Copy number cannot be compared, so give keys or gene_sets. {error}"
                ) from error
            record["copy_number_skipped"] = str(error)
            warnings.warn(f"Copy number was not compared. {error}", OncoverseWarning, stacklevel=2)
        else:
            chosen = _chosen(matched, inferred)
            values = values.rename(columns={name: f"{name} (given)" for name in chosen})
            values, record = pd.concat([chosen, values], axis=1), record | about
            obsm = {key_added: matched.add_prefix("matched_")}
    params = compare.params | given(method=None if gene_sets is None else method)
    write_result(slides, "tl.compare_regions", key_added, params, record | compare(values), obsm=obsm)


def _holds_scores(key: str, held: object) -> bool:
    return isinstance(held, pd.DataFrame) and (key == "phenotypes" or key.startswith("score_"))


def _chosen(matched: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    arms = matched.columns.drop(SCORE).tolist()
    names = list(dict.fromkeys(name for key in keys for name in (arms if key == ARMS else [key])))
    if absent := [name for name in names if name not in matched]:
        raise InputError(f"{absent} are not among the arms that have enough genes, {arms}.")
    return matched[names]


def _without_reference(values: pd.DataFrame, obs: pd.DataFrame) -> pd.DataFrame:
    """A stored score is a distance from its reference, whose own spots are near by construction."""
    if (name := f"obs:{SCORE}") in values and "cnv_reference" in obs:
        is_reference = obs["cnv_reference"].to_numpy(dtype=bool, na_value=False)
        values[name] = values[name].mask(is_reference)
        logger.warning("Left the %d spots of the reference out of %s.", is_reference.sum(), name)
    return values
