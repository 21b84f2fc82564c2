from __future__ import annotations

import warnings
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncoverse.core.compute import thread_count
from oncoverse.core.counts import ratio
from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.expression import Expression, Scale
from oncoverse.core.options import check_sizes, listed
from oncoverse.core.samples import SampleKey, find_samples, labelled, large_groups, read_groups
from oncoverse.core.slots import check_new_key, given, obs_groups
from oncoverse.core.statistics import Moments, gene_names
from oncoverse.core.values import molecule_level

from .. import _exchange as exchange
from .._borders import as_labels
from .._exchange import Codes, Floats, Links
from .._molecules import read_levels
from .._pairs import MatchedPairs, Pairs, match_pairs, read_pairs
from .._spatialdata import table_of

if TYPE_CHECKING:
    from anndata import AnnData

MAX_VALUES = 50_000_000


def signalling(
    adata: Any,
    groupby: str,
    *,
    split: str | None = None,
    split_key: str = "risk_group",
    contrast: tuple[str, str] = ("high", "low"),
    sample_key: SampleKey = None,
    pairs: Pairs = "consensus",
    min_cells: int = 10,
    min_level: float = 0.25,
    n_permutations: int = 1000,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "signalling",
    table_key: str | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> None:
    """Find ligand-receptor pairs between groups of cells, and those that differ between two halves of one.

    No coordinates are needed. A gene's level is its mean in counts per 10,000, which does not rise with
    depth, and a complex counts as its weakest subunit. A hit shows expression, not signalling. See
    :doc:`/therapy_signalling`.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    groupby
        The column of `obs` with the cell types. Cells without a value are left out.
    split, split_key, contrast
        A group to split in two, such as `"malignant"`; the column of `obs` to split it by; and the two values
        of that column to compare, the reference last. The group's other cells are left out.
    sample_key
        As in :func:`oncoverse.core.tl.compare_groups`. With samples, they count equally, and are the unit of
        a moderated t-test. Without, the cells' groups are shuffled, as in CellPhoneDB.
    pairs
        `"consensus"`, `"cellphonedb"`, or your own file or DataFrame. See
        :func:`oncoverse.spatial.datasets.ligand_receptor_pairs`.
    min_cells
        A group is read in the samples where it has this many cells, and is left out if there are none.
    min_level
        A group expresses a gene from this level on. At 4,000 counts a cell, 0.25 shows in a tenth of cells.
    n_permutations
        The number of shuffles, where there are no samples.
    layer, use_raw, scale
        The matrix to read and its scale. See :doc:`/input`.
    key_added, table_key
        The name of the results, and the table of a SpatialData.
    rng, n_jobs
        A seed or generator, and the number of threads.

    Returns
    -------
    Nothing. Writes `uns["signalling"]`, with `params`, `input`, and tables with the smallest p-value first:

    `interactions`
        A row for each `source`, `target`, `ligand` and `receptor` that are expressed: `ligand_level`,
        `receptor_level`, their average `strength`, `pvalue` (is it above that of all cells?), `qvalue`,
        `unit` and `n`. The halves of a split group are groups here, named as in `malignant (high)`.
    `differences`
        With `split`, a row for each `partner`, `direction` (`sent` or `received`), `ligand` and `receptor`:
        the split group's `gene`, its `level` and `reference_level` in the halves, `partner_level`,
        `log2_fold_change` of level + 1 with its 95% interval, `pvalue`, `qvalue` (over the distinct genes),
        `unit`, `design`, `n` and `n_reference`.
    """
    data, adata = adata, table_of(adata, table_key)
    check_new_key(key_added, "spatial")
    check_sizes(2, min_cells=min_cells)
    check_sizes(1, n_permutations=n_permutations)
    if not (isinstance(min_level, Real) and 0 <= float(min_level) < np.inf):
        raise InputError(f"min_level must be 0 or more, in counts per 10,000; got {min_level!r}.")
    holder = data if hasattr(data, "mod") else adata  # A MuData may keep the samples in its own obs.
    threads, samples = thread_count(n_jobs), find_samples(holder, sample_key, besides=groupby)
    codes, names = (
        read_groups(adata, groupby) if split is None else labelled(obs_groups(adata, groupby, "groupby"))
    )
    halves: list[str] = []
    if split is not None:
        codes, names, halves = _split(adata, codes, names, str(split), split_key, listed(contrast))
    is_read, groups, names = large_groups(codes, names, samples, min_cells)
    if small := [half for half in halves if half not in names]:
        raise InputError(f"{small} has too few cells to compare. Lower min_cells, or split at another score.")
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    matched = match_pairs(read_pairs(pairs), expression.genes)
    shape = len(names), len(samples.names)
    if shape[0] * max(shape[0] * len(matched.names), shape[1] * len(matched.genes)) > MAX_VALUES:
        raise InputError(
            f"{shape[0]:,} groups, {shape[1]:,} samples and {len(matched.names):,} pairs are too many to "
            "hold at once. Group by coarser cell types, or give fewer pairs."
        )
    expression.warn_if_scale_assumed()
    values, depths = read_levels(expression, is_read, matched.genes, n_jobs)
    moments = Moments.of(values, groups, samples.codes[is_read], shape, is_level=True)

    levels = _levels(moments)
    links, n_family = Links.expressed(levels, matched.subunits, min_level)
    if not len(links.pair):
        raise InputError(
            f"No pair has both partners at min_level={min_level}. Lower it, or give other pairs."
        )
    if samples.key:
        tests = exchange.by_samples(moments, links)
    else:
        random = np.random.default_rng(rng)
        tests = exchange.by_cells(values, groups, moments[:, 0], links, n_permutations, random, threads)
    ligand, receptor = links.sides(levels)
    columns = {"source": as_labels(links.source, names), "target": as_labels(links.target, names)}
    columns |= _pair_names(matched, links.pair)
    pvalues = tests.pop("pvalue")
    table = pd.DataFrame(columns).assign(
        ligand_level=ligand,
        receptor_level=receptor,
        strength=(ligand + receptor) / 2,
        pvalue=pvalues,
        qvalue=exchange.family_qvalues(pvalues, n_family),
        unit=as_labels(np.zeros(len(pvalues), dtype=int), [samples.unit]),
        **tests,
    )
    tables = {
        "interactions": table.sort_values(["pvalue", "strength"], ascending=[True, False], ignore_index=True)
    }
    if halves:
        places = names.get_indexer(pd.Index(halves))
        is_other = ~names.isin(halves)
        whole = np.vstack([levels[is_other], _levels(moments[places[:1]] + moments[places[1:]])])
        table = exchange.differences(
            moments[places],
            whole,
            matched.subunits,
            min_level,
            min_cells=min_cells,
            by_sample=bool(samples.key),
            molecules=[molecule_level(depths[groups == place]) for place in places],
        )
        partners = [*names[is_other], str(split)]
        tables["differences"] = _named(table, partners, matched, gene_names(expression)[matched.genes])
    for name, table in tables.items():
        if table.pvalue.isna().all():
            warnings.warn(
                f"None of the {len(table):,} expressed {name} could be tested. A test needs two samples with "
                f"{min_cells} cells of each side. Lower min_cells or min_level, or merge groups.",
                OncoverseWarning,
                stacklevel=2,
            )
    params = given(groupby=groupby, sample_key=samples.key, min_cells=min_cells, min_level=min_level)
    params |= given(split=str(split), split_key=split_key, contrast=contrast) if halves else {}
    params |= {"pairs": "table" if isinstance(pairs, pd.DataFrame) else str(pairs)}
    params |= given(n_permutations=n_permutations, rng=rng if isinstance(rng, Integral) else None)
    about = {"n_pairs": matched.n_given, "n_unmeasured_pairs": matched.n_unmeasured}
    adata.uns[key_added] = {"params": params, "input": expression.provenance(), **about, **tables}


def _split(
    adata: AnnData, codes: Codes, names: pd.Index, split: str, key: str, contrast: list[str]
) -> tuple[Codes, pd.Index, list[str]]:
    """Put two halves, at the end, in the place of one group."""
    if split not in names:
        raise InputError(f"split={split!r} is not one of the groups {list(names[:30])}.")
    is_split, labels = codes == names.get_loc(split), obs_groups(adata, key, "split_key")
    held = list(labels[is_split].unique())
    if len(contrast) != 2 or not set(contrast) <= set(held):
        raise InputError(
            f"contrast={contrast} must name two values of obs[{key!r}] in the cells of {split!r}. They have "
            f"{held[:10]}."
        )
    halves = [f"{split} ({label})" for label in contrast]
    if names.isin(halves).any():
        raise InputError(f"There are already groups named as the halves {halves}. Rename them.")
    others = names.drop(split)
    codes = np.append(others.get_indexer(names), -1)[codes]
    for number, label in enumerate(contrast):
        codes[is_split & (labels == label)] = len(others) + number
    return codes, others.append(pd.Index(halves)), halves


def _levels(moments: Moments) -> Floats:
    """Give groups by genes, with each sample that holds the group counting equally."""
    return ratio(np.nansum(moments.mean, axis=1), np.count_nonzero(moments.n, axis=1))


def _labels(names: Any, places: Any) -> pd.Categorical:
    return as_labels(*pd.factorize(np.asarray(names, dtype=object)[places]))


def _pair_names(matched: MatchedPairs, places: Any) -> dict[str, pd.Categorical]:
    return {name: _labels(matched.names[name], places) for name in ("ligand", "receptor")}


def _named(table: pd.DataFrame, partners: list[str], matched: MatchedPairs, genes: pd.Index) -> pd.DataFrame:
    columns = {
        "partner": as_labels(table.pop("partner"), partners),
        "direction": as_labels(table.pop("side"), ["sent", "received"]),
        **_pair_names(matched, table.pop("pair")),
        "gene": _labels(genes, table.pop("gene")),
    }
    table = pd.DataFrame(columns).join(table)
    return table.sort_values(["pvalue", "partner_level"], ascending=[True, False], ignore_index=True)
