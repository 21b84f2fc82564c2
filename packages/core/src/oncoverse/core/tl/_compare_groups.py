from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError, OncoverseWarning
from ..expression import Expression, Scale, rna_of
from ..options import check_sizes, listed
from ..samples import SampleKey, find_samples, read_groups
from ..slots import check_key, given
from ..statistics import Moments, benjamini_hochberg, compare_moments
from ..values import depths_of, find_columns, molecule_level, read_values

if TYPE_CHECKING:
    from anndata import AnnData

MAX_MEANS = 20_000_000


def compare_groups(
    adata: AnnData,
    keys: str | Sequence[str],
    groupby: str,
    *,
    groups: str | Sequence[str] | None = None,
    reference: str = "rest",
    sample_key: SampleKey = None,
    min_cells: int = 10,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "compare_groups",
    n_jobs: int | None = None,
) -> None:
    """Compare scores or genes between groups of cells, with the sample as the unit.

    Each sample gives a mean for each group. Samples that hold both groups are compared with themselves, by a
    paired t-test; else samples are compared by Welch's. See :doc:`/therapy_pathways`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    keys
        Numeric columns of `obs`, tables in `obsm` or their columns, and genes. A prefix settles a name that
        is in two places: `"obs:MKI67"`, `"gene:MKI67"`, `"score_aucell:Hypoxia"`. A gene is given as
        ln(1 + mean counts per 10,000), which does not rise with depth.
    groupby
        A column of `obs`. Cells without a value are left out, of the rest too.
    groups
        The groups to test. By default all.
    reference
        The group that each is compared with, or `"rest"` for all other cells.
    sample_key
        The column of `obs` that names the patients or samples. By default one called `patient`, `donor`,
        `sample` or the like, else the one that `malignant.tl.classify` was given. With none, or with False,
        cells are the unit, and the p-values say nothing of other patients.
    min_cells
        A sample counts for a group if it has this many of its cells.
    layer, use_raw, scale
        The matrix to read genes from, and its scale. See :doc:`/input`.
    key_added
        Where to store the result.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `uns["compare_groups"]`
        `params`; `input`, if genes were read; `tests`, a row for each group and key: `group`, `reference`,
        `key`, `mean`, `reference_mean`, their `difference` with its 95% interval `difference_low` to
        `difference_high`, `pvalue`, `qvalue` (Benjamini-Hochberg over all rows), `unit`, `design`, and the
        units `n` and `n_reference`; and `samples`, each sample's `mean` and `reference_mean`.
    """
    whole, adata = adata, rna_of(adata)
    check_key(key_added)
    check_sizes(2, min_cells=min_cells)
    codes, names = read_groups(adata, groupby)
    reference = str(reference)
    tested = _tested(names, groups, reference, groupby)
    samples = find_samples(whole, sample_key, besides=groupby)
    columns = find_columns(adata, keys)
    shape = len(names), len(samples.names)
    if shape[0] * shape[1] * len(columns) > MAX_MEANS:
        raise InputError(
            f"{len(columns):,} keys in {shape[0]:,} groups and {shape[1]:,} samples make over {MAX_MEANS:,} "
            "means. Give fewer keys at a time."
        )
    read = read_values(adata, keys, layer=layer, use_raw=use_raw, scale=scale, n_jobs=n_jobs)
    is_gene = np.array([column is None for column in columns.values()])
    values = read.to_numpy(copy=True)
    values[:, is_gene] = np.expm1(values[:, is_gene])
    moments = Moments.of(values, codes, samples.codes, shape, is_gene)
    depths = np.zeros(adata.n_obs)
    if samples.key is None and is_gene.any():
        depths = _depths(Expression(adata, layer=layer, use_raw=use_raw, scale=scale), n_jobs)

    tests, means = [], []
    for group in tested:
        members = names == group, names != group if reference == "rest" else names == reference
        first, second = (moments[side].pooled() for side in members)
        molecules = [molecule_level(depths[np.append(side, False)[codes]]) for side in members]
        found = compare_moments(first, second, min_cells, by_sample=bool(samples.key), molecules=molecules)
        labels = pd.DataFrame({"group": group, "reference": reference, "key": read.columns})
        tests.append(labels.join(found))
        rows = pd.MultiIndex.from_product(
            [[group], samples.names, read.columns], names=["group", "sample", "key"]
        )
        sides = {"mean": first, "reference_mean": second}
        means.append(
            pd.DataFrame({name: side.estimate(min_cells).ravel() for name, side in sides.items()}, rows)
        )
    table = pd.concat(tests, ignore_index=True)
    table.insert(list(table).index("pvalue") + 1, "qvalue", benjamini_hochberg(table.pvalue))
    if untested := table.group[table.design == "none"].unique().tolist():
        what = "two samples of" if samples.key else "at least"
        warnings.warn(
            f"The groups {untested[:10]} have rows without a test: each side needs {what} {min_cells} cells "
            "with a value. Lower min_cells, or merge groups.",
            OncoverseWarning,
            stacklevel=2,
        )
    adata.uns[key_added] = {
        "params": given(groupby=groupby, reference=reference, sample_key=samples.key, min_cells=min_cells),
        "tests": table,
        "samples": pd.concat(means).dropna(how="all").reset_index(),
        **read.attrs,
    }


def _depths(expression: Expression, n_jobs: int | None) -> NDArray[np.float64]:
    read = partial(depths_of, are_counts=expression.provenance()["scale"] == "counts")
    return np.concatenate([depths for _, depths in expression.map_blocks(read, n_jobs=n_jobs)])


def _tested(names: pd.Index, groups: str | Sequence[str] | None, reference: str, groupby: str) -> list[str]:
    asked = list(names) if groups is None else listed(groups)
    if unknown := [name for name in asked + [reference] * (reference != "rest") if name not in names]:
        raise InputError(f"obs[{groupby!r}] has no group {unknown}. Use some of {list(names[:30])}.")
    if not (tested := [name for name in asked if name != reference or reference == "rest"]):
        raise InputError(f"There is nothing to compare with {reference!r}. Name other groups.")
    return tested
