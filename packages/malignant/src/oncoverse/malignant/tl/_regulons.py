from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.errors import CoverageError, InputError
from oncoverse.core.expression import Expression, Scale, rna_of
from oncoverse.core.options import check_sizes
from oncoverse.core.samples import SampleKey, find_samples, labelled
from oncoverse.core.slots import (
    check_new_key,
    earlier_params,
    given,
    keep_previous,
    obs_groups,
    storable_columns,
)

from .._activity import aucell, survey, ulm
from .._network import Net, Network, match_network
from .._specificity import compare, with_depth

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
MAX_GROUPS = 100
MAX_VALUES = 1_000_000_000  # Four gigabytes.


def regulons(
    adata: AnnData,
    net: Net,
    *,
    groupby: str | None = "risk_group",
    sample_key: SampleKey = None,
    method: Literal["ulm", "aucell"] = "ulm",
    min_targets: int = 5,
    min_cells: int = 10,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "regulons",
    n_jobs: int | None = None,
) -> None:
    """Score transcription factors by their targets in each cell, and compare groups of cells.

    The network is given, not inferred. See :doc:`/therapy_states`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    net
        decoupler's long table of `source`, `target` and, optionally, a signed `weight`, as from
        `decoupler.op.collectri()`; a dict of gene lists or of weights by gene; the path of a GMT file; or a
        list of pySCENIC's regulons. In a list, a gene that ends in `-` is repressed.
    groupby
        The column of `obs` that holds 2 to 100 groups. Each is compared with all the others. With None,
        cells are only scored.
    sample_key
        The column of patients or samples, which are the unit of the tests. By default a column that plainly
        names them, if there is one. False makes cells the unit.
    method
        `"ulm"`, decoupler's linear model of log1p counts per 10,000 on the weights, or `"aucell"`, as in
        SCENIC, which uses the targets of positive weight and treats them alike.
    min_targets
        A regulon with fewer expressed targets is not scored.
    min_cells
        A group counts in a sample if it has this many cells there.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    key_added
        The name of the results, in place of `regulons`.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `obsm["score_regulons"]`
        A DataFrame of cells by regulons. An empty cell has NaN. A `/` in a name becomes `_`.
    `uns["regulons"]["differences"]`
        For each `group` and `regulon`: the `difference` of mean activity from the other cells, its 95%
        interval from `low` to `high`, `pvalue` and `qvalue`; the `unit`, `design`, `n_group` and `n_rest`.
    `uns["regulons"]["specificity"]`
        For each `group` and `regulon`: the specificity score `rss` and its `rank`; `rss_chance`, its value
        under shuffled groups, and the `excess` over that; the one-sided `pvalue` and `qvalue` of the group's
        cells adding more to it than others would; the same four columns on the unit.
    `uns["regulons"]["coverage"]`
        For each `regulon`: `n_targets`, `n_used`, whether it was `scored`, and `depth_correlation`,
        Pearson's, of its activity with the log of the genes detected.
    `uns["regulons"]["params"]`, `uns["regulons"]["input"]`
        The parameters; what was read.
    """
    whole, adata = adata, rna_of(adata)
    check_new_key(key_added, groupby)
    check_sizes(1, min_targets=min_targets, min_cells=min_cells)
    if method not in ("ulm", "aucell"):
        raise InputError(f"method={method!r} is not known. Use 'ulm' or 'aucell'.")
    design = (
        None
        if groupby is None
        else (*_groups(adata, groupby), find_samples(whole, sample_key, besides=groupby))
    )
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    network = match_network(net, expression.genes)
    is_seen, n_detected = survey(expression, n_jobs)
    targets = (
        (sparse.diags_array(is_seen * 1.0) @ network.weights) if method == "ulm" else network.weights > 0
    )
    weights, coverage = _usable(network, sparse.csc_array(targets), min_targets)
    names = pd.Index(storable_columns(coverage.regulon[coverage.scored].tolist(), adata.obs_names.name))
    if adata.n_obs * len(names) > MAX_VALUES:
        raise InputError(
            f"{len(names):,} regulons in {adata.n_obs:,} cells are over the limit of {MAX_VALUES:,} scores. "
            "Give fewer regulons or cells, or raise min_targets."
        )
    if method == "ulm":
        expression.warn_if_scale_assumed()
        blocks = ulm(expression, weights, int(is_seen.sum()), n_jobs)
    else:
        blocks = aucell(expression, weights, n_jobs)
    activity = np.empty((adata.n_obs, len(names)), dtype=np.float32)
    for rows, scores in blocks:
        activity[rows] = scores
    activity[n_detected == 0] = np.nan

    coverage.loc[coverage.scored, "depth_correlation"] = with_depth(activity, n_detected)
    tables = {"coverage": coverage}
    params = given(method=method, min_targets=min_targets)
    if design:
        codes, groups, samples = design
        is_used = (codes >= 0) & (samples.codes >= 0) & (n_detected > 0)
        tables |= compare(activity, names, np.where(is_used, codes, -1), groups, samples, min_cells)
        params |= given(groupby=groupby, sample_key=samples.key, min_cells=min_cells)
    if (key := f"score_{key_added}") in adata.obsm and not earlier_params(adata, key_added):
        keep_previous(adata.obsm, key, "obsm")
    adata.obsm[key] = pd.DataFrame(activity, index=adata.obs_names, columns=names, copy=False)
    adata.uns[key_added] = {"params": params, "input": expression.provenance()} | tables


def _groups(adata: AnnData, groupby: str) -> tuple[NDArray[np.intp], pd.Index]:
    if groupby == "risk_group" and groupby not in adata.obs:
        raise InputError(
            "obs has no 'risk_group'. Run survival.tl.predict first, name another column as groupby, or pass "
            "groupby=None for the scores alone."
        )
    codes, names = labelled(obs_groups(adata, groupby, "groupby"))
    if not 2 <= len(names) <= MAX_GROUPS:
        raise InputError(
            f"groupby={groupby!r} has {len(names):,} values, and 2 to {MAX_GROUPS} can be compared. Name a "
            "column of categories; divide a score into groups first."
        )
    return codes, names


def _usable(
    network: Network, weights: sparse.csc_array, min_targets: int
) -> tuple[sparse.csc_array, pd.DataFrame]:
    weights.eliminate_zeros()
    n_used = np.diff(weights.indptr)
    is_scored = n_used >= min_targets
    if not is_scored.any():
        raise CoverageError(
            f"No regulon has {min_targets} targets that can be used here; the most is {n_used.max()}. Check "
            "that targets and var_names are gene symbols or Ensembl ids, or lower min_targets."
        )
    if not is_scored.all():
        logger.warning(
            "%d of %d regulons have fewer than %d usable targets and are not scored. See the coverage table.",
            *(np.sum(~is_scored), len(is_scored), min_targets),
        )
    columns = {"n_targets": network.n_targets, "n_used": n_used, "scored": is_scored}
    return weights[:, is_scored], pd.DataFrame({"regulon": network.names.astype(object)} | columns)
