from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .. import signatures
from ..errors import CoverageError, InputError, OncoverseWarning
from ..expression import Block, Expression, Scale, rna_of
from ..gene_sets import GeneSets, MatchedSet, coverage_table, match_sets
from ..signatures._consensus import CONSENSUS_METHODS, consensus_tables
from ..slots import check_key, storable_columns

if TYPE_CHECKING:
    from anndata import AnnData

Method = Literal["aucell", "ucell", "singscore", "ssgsea", "module", "mean", "consensus"]
Scores = dict[str, NDArray[np.float64]]
_METHODS = (*signatures.RANK_METHODS, *signatures.MEAN_METHODS, "consensus")
UCELL_RANK = 1500


def score_signatures(
    adata: AnnData,
    gene_sets: GeneSets,
    *,
    method: Method | Sequence[Method] = "aucell",
    max_rank: int | None = None,
    min_genes: int = 3,
    min_coverage: float = 0.1,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
) -> None:
    """Score gene sets in each cell.

    Genes that the data do not measure are left out of their set. No score depends on the order of
    genes, and only `"module"` and `"consensus"` depend on the other cells. See :doc:`/signatures`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    gene_sets
        A dict of gene lists, the path of a GMT file, or decoupler's long table with the columns `source`
        and `target`; its weights are not used. A gene that ends in `-` is expected to be low.
    method
        `"aucell"`, `"ucell"`, `"singscore"`, `"ssgsea"`, `"module"` or `"mean"`; or `"consensus"`, the mean
        of the first five's z-scores. A list of several is computed in one pass.
    max_rank
        Where AUCell and UCell stop counting. By default 5% of the genes for AUCell and 1,500 for UCell,
        which the consensus raises to the size of its largest set.
    min_genes, min_coverage
        A set is scored if at least this many of its genes (all, for a shorter set) and this share of them
        are measured.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    key_added
        Where to store the result of a single method, in place of `score_<method>`.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes, for each method:

    `obsm["score_<method>"]`
        A DataFrame of cells by sets. An empty cell has NaN. A `/` in a set's name becomes `_`.
    `uns["score_<method>"]`
        `params`, `input` (what was read) and `coverage` (a row for each set, scored or not).

    The consensus adds `agreement` there, the correlation of each two methods for each set, and:

    `obsm["score_consensus_methods"]`
        The five scores and their plain sum, in the columns `<set>_aucell` to `<set>_module` and `<set>_sum`.
    """
    adata = rna_of(adata)
    keys = _keys(method, key_added)
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    matched = match_sets(gene_sets, expression.genes)
    coverage = judged_coverage(matched, min_genes, min_coverage)
    kept = {name: matched[name] for name in coverage.gene_set[coverage.scored]}
    columns = storable_columns(list(kept), adata.obs_names.name)
    methods = list(dict.fromkeys(part for name in keys for part in _parts(name)))
    max_ranks = _max_ranks(methods, max_rank, expression.genes.n_genes, kept, may_raise="ucell" not in keys)
    if set(methods) & set(signatures.MEAN_METHODS):
        expression.warn_if_scale_assumed()
    if "consensus" in keys and adata.n_obs < 2:
        raise InputError("The consensus sets cells against each other, and there is one. Use another method.")

    score_block = block_scorer(expression, list(kept.values()), methods, max_ranks, n_jobs)
    scores = {name: np.empty((adata.n_obs, len(kept))) for name in methods}
    blocks = expression.map_blocks(score_block, total=signatures.TARGET_SUM, n_jobs=n_jobs, is_portable=True)
    for rows, block_scores in blocks:
        for name, values in block_scores.items():
            scores[name][rows] = values
    if "consensus" in keys:
        scores["consensus"], by_method, agreement = consensus_tables(scores, columns)

    for name, key in keys.items():
        params = {"method": name, "min_genes": min_genes, "min_coverage": min_coverage}
        if name in ("aucell", "ucell"):
            params["max_rank"] = max_ranks[name]
        adata.obsm[key] = pd.DataFrame(scores[name], index=adata.obs_names, columns=columns, copy=False)
        adata.uns[key] = {"params": params, "input": expression.provenance(), "coverage": coverage.copy()}
        if name == "consensus":
            params |= {f"{part}_max_rank": max_ranks[part] for part in ("aucell", "ucell")}
            adata.obsm[f"{key}_methods"] = pd.DataFrame(by_method, index=adata.obs_names)
            adata.uns[key] |= {"params": params, "agreement": agreement}


def _parts(method: str) -> tuple[str, ...]:
    return CONSENSUS_METHODS if method == "consensus" else (method,)


def _keys(method: str | Sequence[str], key_added: str | None) -> dict[str, str]:
    methods = [str(name).lower() for name in ([method] if isinstance(method, str) else method)]
    if not methods or not set(methods) <= set(_METHODS):
        raise InputError(f"method={method!r} is not known. Use one or more of {list(_METHODS)}.")
    if key_added is None:
        return {name: f"score_{name}" for name in methods}
    if len(methods) > 1:
        raise InputError("key_added names one result, but several methods were given. Leave it out.")
    check_key(key_added)
    return {methods[0]: key_added}


def judged_coverage(matched: dict[str, MatchedSet], min_genes: int, min_coverage: float) -> pd.DataFrame:
    table = coverage_table(matched)
    needed = table.n_genes.clip(upper=min_genes).clip(lower=1)
    table["scored"] = (table.n_measured >= needed) & (table.coverage >= min_coverage)
    rule = f"fewer than {min_genes} of their genes, or under {min_coverage:.0%}, are measured"
    if not table.scored.any():
        missing = [gene for found in matched.values() for gene in found.missing[:3]][:3]
        raise CoverageError(
            f"No gene set can be scored: {rule} (not found: {missing}). Check that var_names, or a column "
            "of var, holds gene symbols or Ensembl ids, or lower min_genes and min_coverage."
        )
    if not table.scored.all():
        dropped = table.gene_set[~table.scored].tolist()
        warnings.warn(
            f"{len(dropped)} of {len(table)} gene sets were not scored, because {rule}: {dropped[:5]}. "
            "The coverage table in uns lists them all.",
            OncoverseWarning,
            stacklevel=3,
        )
    return table


def _max_ranks(
    methods: list[str], max_rank: int | None, n_genes: int, sets: dict[str, MatchedSet], *, may_raise: bool
) -> dict[str, int]:
    if max_rank is not None and not (isinstance(max_rank, int | np.integer) and max_rank >= 2):
        raise InputError(f"max_rank must be a whole number of genes, 2 or more; got {max_rank!r}.")
    ranks = {"aucell": max_rank or max(math.ceil(0.05 * n_genes), 2), "ucell": max_rank or UCELL_RANK}
    for name, found in sets.items():
        if "ucell" in methods and (size := max(len(found.up), len(found.down))) > ranks["ucell"]:
            if may_raise and max_rank is None:
                ranks["ucell"] = size
                continue
            raise InputError(
                f"UCell needs max_rank to be at least the {size} genes of {name!r}. Raise max_rank."
            )
    return {name: int(ranks.get(name, n_genes)) for name in methods if name in signatures.RANK_METHODS}


def block_scorer(
    expression: Expression,
    sets: list[MatchedSet],
    methods: list[str],
    max_ranks: dict[str, int],
    n_jobs: int | None,
) -> Callable[[Block], Scores]:
    """Score the high and low halves of each set as sets of their own, then subtract."""
    has_up = np.flatnonzero([len(found.up) for found in sets])
    has_down = np.flatnonzero([len(found.down) for found in sets])
    halves = [sets[i].up for i in has_up] + [sets[i].down for i in has_down]
    membership = signatures.Membership(halves, expression.genes.n_genes)
    by_rank = signatures.rank_scores(membership, max_ranks) if max_ranks else None
    module = (
        signatures.module_scores(halves, signatures.bins_of(expression, n_jobs))
        if "module" in methods
        else None
    )

    def score_block(block: Block) -> Scores:
        scores = by_rank(block) if by_rank else {}
        if module or "mean" in methods:
            block.log1p()
        if module:
            scores["module"] = module(block)[0]
        if "mean" in methods:
            scores["mean"] = signatures.log_sums(block, membership) / membership.sizes
        for name, by_half in scores.items():
            signed = np.zeros((block.n_rows, len(sets)))
            signed[:, has_up] = by_half[:, : len(has_up)]
            signed[:, has_down] -= by_half[:, len(has_up) :]
            signed[np.diff(block.indptr) == 0] = np.nan
            scores[name] = np.maximum(signed, 0) if name == "ucell" else signed
        return scores

    return score_block
