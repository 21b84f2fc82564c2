from __future__ import annotations

import logging
import warnings
from numbers import Integral
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .. import _pathways as pathways
from .._pathways import MIN_KEPT, MIN_MEASURED, Codes, Floats, Units
from ..compute import thread_count
from ..errors import CoverageError, InputError, OncoverseWarning
from ..expression import Block, Expression, Scale, rna_of, targets
from ..gene_sets import GeneSets, coverage_table, match_sets
from ..options import check_sizes
from ..samples import SampleKey, find_samples, large_groups, read_groups
from ..signatures import TARGET_SUM
from ..slots import check_key, given
from ..statistics import benjamini_hochberg, membership
from ..values import MAX_VALUES

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
# A gene must be common enough to be seen in this many cells of the smallest group.
MIN_EXPECTED_CELLS = 3


def pathway_activity(
    adata: AnnData,
    gene_sets: GeneSets,
    groupby: str,
    *,
    sample_key: SampleKey = None,
    min_cells: int = 10,
    n_permutations: int = 5000,
    method: Literal["default", "xiao2019"] = "default",
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "pathway_activity",
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> None:
    """Find the pathways that each group of cells expresses more or less than the average group.

    After Xiao, Dai and Locasale 2019: a gene's mean in a group is divided by its mean over the groups, and a
    pathway's activity is the average of these ratios, without outliers and with each gene weighted by one
    over the number of its pathways. See :doc:`/therapy_pathways`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    gene_sets
        As in :func:`score_signatures`. A pathway needs five measured genes, and three after the filters.
    groupby
        A column of `obs`. Cells without a value are left out.
    sample_key
        As in :func:`compare_groups`. Samples count equally. The groups are shuffled within samples, and whole
        samples between groups; without samples, cells are shuffled.
    min_cells
        A group is read in the samples where it has this many cells, and is left out if there are none.
    n_permutations
        The number of shuffles. No p-value is under 2 / (`n_permutations` + 1).
    method
        `"xiao2019"` is the authors' code: zeros become the gene's least value, genes are chosen once, on the
        true groups, and the p-value is one tail's. It finds hits in shuffled data, so its `qvalue` is NaN.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    key_added
        Where to store the result.
    rng, n_jobs
        A seed or generator, and the number of threads.

    Returns
    -------
    Nothing. Writes:

    `uns["pathway_activity"]`
        `params`; `input`; `activity`, a row for each group and pathway: `group`, `pathway`, `activity` (1 is
        the average), `pvalue`, `qvalue` (Benjamini-Hochberg over all rows), `n_genes`, `unit`, the group's
        units `n`, and `min_pvalue`, the least that they allow; and `coverage`, a row for each set.
    """
    whole, adata = adata, rna_of(adata)
    check_key(key_added)
    check_sizes(1, min_cells=min_cells, n_permutations=n_permutations)
    if method not in ("default", "xiao2019"):
        raise InputError(f"method must be 'default' or 'xiao2019', not {method!r}.")
    is_default, random, threads = method == "default", np.random.default_rng(rng), thread_count(n_jobs)
    samples = find_samples(whole, sample_key, besides=groupby)
    is_read, groups, names = large_groups(*read_groups(adata, groupby), samples, min_cells)
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    matched = match_sets(gene_sets, expression.genes)
    if signed := [name for name, found in matched.items() if len(found.down)]:
        raise InputError(
            f"A pathway has no low genes, but {signed[:5]} have genes that end in '-'. Drop them."
        )
    coverage = coverage_table(matched)
    genes, n_sets = np.unique(np.concatenate([found.up for found in matched.values()]), return_counts=True)
    unit_of_cell, units = _units(groups, samples.codes[is_read] if samples.key else None, is_default, random)
    if max(len(genes) * len(units.groups), n_permutations * len(names) * len(matched)) > MAX_VALUES:
        raise InputError(
            f"{len(matched):,} sets of {len(genes):,} genes, {len(names):,} groups and {n_permutations:,} "
            "permutations are too many to hold at once. Give fewer sets or permutations, or a sample_key."
        )
    expression.warn_if_scale_assumed()
    values = _read(expression.of_cells(is_read), genes, n_jobs)
    levels, is_usable = _levels(values, groups, unit_of_cell, is_default)
    place = targets(genes[is_usable], expression.genes.n_genes)
    weights, relative = 1 / n_sets[is_usable], pathways.relative_levels(levels, units, units.groups[None])

    sets, n_genes = {}, []
    for name, found in matched.items():
        own = place[found.up][place[found.up] >= 0].astype(np.intp)
        if len(found.up) >= MIN_MEASURED and len(own) >= MIN_KEPT:
            typical = own[pathways.is_typical(relative[0][:, own])]
            if len(typical) >= MIN_KEPT:
                sets[name] = own if is_default else typical
                n_genes.append(len(typical))
    coverage["scored"] = coverage.gene_set.isin(list(sets))
    _report(coverage, int(np.bincount(groups).min()))

    kept = list(sets.values())
    observed = pathways.activities(relative, kept, weights, trim=is_default)[0]
    null, n_same = pathways.shuffled_activities(
        levels, units, kept, weights, n_permutations, random, threads, trim=is_default
    )
    if is_default:
        least = np.minimum(2 * (n_same + 1) / (n_permutations + 1), 1)
        pvalues = np.maximum(pathways.two_sided_pvalues(observed, null), least[:, None]).ravel()
    else:
        least, pvalues = np.zeros(len(names)), pathways.published_pvalues(observed, null).ravel()
    table = pd.MultiIndex.from_product([names, list(sets)], names=["group", "pathway"]).to_frame(index=False)
    table = table.assign(
        activity=observed.ravel().astype(np.float64),
        pvalue=pvalues,
        qvalue=benjamini_hochberg(pvalues) if is_default else np.nan,
        n_genes=np.tile(n_genes, len(names)),
        unit=samples.unit,
        n=np.repeat(np.bincount(units.groups if samples.key else groups), len(sets)),
        min_pvalue=np.repeat(least, len(sets)),
    )
    if (is_hopeless := least >= 0.05).any():
        warnings.warn(
            f"No p-value of {list(names[is_hopeless][:10])} can be under {least[is_hopeless].min():.2g}: too "
            f"few {samples.unit}s or permutations. The activities stand. core.tl.compare_groups on signature "
            "scores needs fewer samples, by assuming normal means.",
            OncoverseWarning,
            stacklevel=2,
        )
    params = given(groupby=groupby, sample_key=samples.key, min_cells=min_cells, method=method)
    params |= given(n_permutations=n_permutations, rng=rng if isinstance(rng, Integral) else None)
    adata.uns[key_added] = {
        "params": params,
        "input": expression.provenance(),
        "activity": table,
        "coverage": coverage,
    }


def _units(
    groups: Codes, samples: Codes | None, is_pooled: bool, random: np.random.Generator
) -> tuple[Codes, Units]:
    """Give each cell's unit, and the units: a group's cells in a sample, pools of cells, or cells."""
    if samples is not None:
        parts = samples
    else:
        parts = pathways.deal_pools(groups, random) if is_pooled else np.arange(len(groups))
    _, first, unit_of_cell, sizes = np.unique_all(parts * (groups.max() + 1) + groups)
    if samples is None:
        return unit_of_cell, pathways.pool_units(groups[first], sizes)
    return unit_of_cell, pathways.sample_units(groups[first], samples[first])


def _read(expression: Expression, genes: NDArray[np.int32], n_jobs: int | None) -> sparse.csr_array:
    target = targets(genes, expression.genes.n_genes)

    def read(block: Block) -> sparse.csr_array:
        return block.keep_columns(target).to_csr(len(genes))

    blocks = expression.map_blocks(read, total=TARGET_SUM, n_jobs=n_jobs)
    return sparse.vstack([rows for _, rows in blocks], format="csr")


def _levels(
    values: sparse.csr_array, groups: Codes, unit_of_cell: Codes, is_default: bool
) -> tuple[Floats, NDArray[np.bool_]]:
    """Give the units' means of the usable genes, and which those are. `values` may be overwritten."""
    sizes, floor = np.bincount(groups), np.zeros(values.shape[1], dtype=np.float32)
    if is_default:  # Blind to the groups: choosing the genes seen in each would raise a small group.
        n_seen = np.bincount(values.indices, minlength=values.shape[1])
        is_usable = n_seen * sizes.min() >= MIN_EXPECTED_CELLS * len(groups)
    else:
        is_usable = (membership(groups, len(sizes)) @ values).toarray().all(axis=0)
        floor[:] = TARGET_SUM
        np.minimum.at(floor, values.indices, values.data)
        values.data -= floor[values.indices]
    sums = membership(unit_of_cell, int(unit_of_cell.max()) + 1).astype(np.float32) @ values
    means = sums[:, is_usable].toarray() / np.bincount(unit_of_cell).astype(np.float32)[:, None]
    return means + floor[is_usable], is_usable


def _report(coverage: pd.DataFrame, smallest: int) -> None:
    rule = f"{MIN_MEASURED} measured genes, and {MIN_KEPT} that are expressed and are not outliers"
    if not coverage.scored.any():
        raise CoverageError(
            f"No pathway has {rule}. Check that var_names holds gene symbols or Ensembl ids. The smallest "
            f"group, of {smallest:,} cells, decides which genes are expressed: raise min_cells to drop it."
        )
    if n_dropped := (~coverage.scored).sum():
        logger.warning("%d of %d pathways were not scored: each needs %s.", n_dropped, len(coverage), rule)
