"""Test whether mutations in an element go with a change in its gene's expression."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from oncoverse.core.compute import progress
from oncoverse.core.errors import InputError
from oncoverse.core.options import check_sizes, listed
from oncoverse.core.statistics import benjamini_hochberg

from .._association import inputs, models
from .._calls import elements_of, is_hit, mutations_of, named
from .._gene_lists import split_genes

_TESTS = {"rank": models.rank_test, "quasi_poisson": models.quasi_poisson}
_BATCH_VALUES = 2**17  # Tests times donors times covariates.


def _pairs(mdata: MuData, elements: Any, fdr: float) -> pd.DataFrame:
    """A row for each element and gene to test."""
    table = elements_of(mdata, "burden_test" if elements is None else "cohort")
    if elements is None:
        table = table[is_hit(table, fdr)]
    elif isinstance(elements, Mapping):
        parts = [named(table, [name]).assign(gene=",".join(listed(own))) for name, own in elements.items()]
        table = pd.concat([table[:0], *parts], ignore_index=True)
    else:
        is_table = isinstance(elements, pd.DataFrame)
        table = named(table, listed(elements.get("element", elements.index) if is_table else elements))
    genes = pd.Series([split_genes(text) or [""] for text in table["gene"]], table.index, dtype=object)
    return table[["element", "type"]].assign(gene=genes).explode("gene", ignore_index=True).astype("str")


def _mutated_donors(mdata: MuData, pairs: pd.DataFrame, donors: pd.Index) -> sparse.csr_array:
    """A row for each pair and a column for each donor."""
    codes, names = pd.factorize(pairs["element"])
    rows, columns = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
    for kind in pairs["type"].unique():
        mutations = mutations_of(mdata, kind)
        rows.append(names.get_indexer(pd.Index(mutations["element"])))
        columns.append(donors.get_indexer(pd.Index(mutations["donor"])))
    row, column = np.concatenate(rows), np.concatenate(columns)
    kept = (row >= 0) & (column >= 0)
    return sparse.csr_array((kept[kept], (row[kept], column[kept])), (len(names), len(donors)))[codes]


def expression_association(
    mdata: MuData,
    expression: AnnData | pd.DataFrame,
    *,
    elements: str | Iterable[str] | Mapping[str, str | Iterable[str]] | pd.DataFrame | None = None,
    copy_number: AnnData | pd.DataFrame | None = None,
    tissue: str | pd.Series | Mapping[str, str] | None = None,
    method: Literal["rank", "quasi_poisson"] = "rank",
    scale: str | None = None,
    layer: str | None = None,
    donor_key: str | None = None,
    min_donors: int = 3,
    fdr: float = 0.05,
) -> pd.DataFrame:
    """Compare a gene's expression between donors with and without a mutation in its element.

    Only the cohort's included donors take part. A TCGA barcode stands for its donor, unless it is of normal
    tissue. A donor's several samples are averaged.

    Parameters
    ----------
    mdata
        From :func:`~oncoverse.bmr.pp.build`, and tested unless `elements` is given.
    expression
        Samples by genes, normalised for depth. A DataFrame may be either way round.
    elements
        Ids of elements; genes, for all of their elements; rows of :func:`~oncoverse.bmr.get.results`; or a
        dict from an element to the gene or genes to test it against. By default, the hits.
    copy_number
        Samples by genes, as a covariate. Donors without a value are left out.
    tissue
        A covariate for cohorts of several cancers: a Series or dict by donor, or a column of
        `expression.obs`. Donors without one are left out.
    method
        `"rank"` is a test on ranks that keeps its level with few mutated donors and skewed expression.
        `"quasi_poisson"` is the likelihood ratio test of the eMET paper, whose p-values are then too small.
    scale
        `"linear"`, `"log2"`, `"log1p"` or `"log10"`. Needed if the values look like logs. These are taken to
        be of the level plus one, unless some are negative.
    layer
        The layer of `expression` to read in place of `X`.
    donor_key
        The column of `obs` that names each sample's donor, in `expression` and, if it has it, `copy_number`.
    min_donors
        The fewest mutated donors, and the fewest wild-type ones, for a test.
    fdr
        Elements with a smaller q-value are hits.

    Returns
    -------
    A row for each element and gene, best first: `element`, `type`, `gene`, `n_mutated`, `n_wild_type`,
    `fold_change` (mutated over wild type) with its 95% interval `lower` to `upper`, `pvalue` (two-sided),
    `qvalue` over the rows tested, and the `reason` if there was no test.
    """
    if method not in _TESTS:
        raise InputError(f"method must be one of {list(_TESTS)}; got {method!r}.")
    check_sizes(1, min_donors=min_donors)
    pairs = _pairs(mdata, elements, fdr)
    if "donors" not in mdata.uns:
        raise InputError("This MuData does not say which donors are mutated. Make it with bmr.pp.build.")
    donors = mdata.uns["donors"].query("status == 'included'").index
    mutated, genes = _mutated_donors(mdata, pairs, donors), [gene for gene in pairs["gene"].unique() if gene]

    samples = inputs.samples_of(expression, donors, "expression", layer=layer, key=donor_key)
    if donor_key is not None and donor_key not in samples.obs:
        raise InputError(f"expression has no column donor_key={donor_key!r}; it has {list(samples.obs)}.")
    levels = samples.by_donor(inputs.linear_levels(samples, genes, scale), len(donors))
    tissues = inputs.tissue_codes(tissue, samples, donors)
    copies = pd.DataFrame(0.0, levels.index, [0])
    if copy_number is not None:
        table = inputs.samples_of(copy_number, donors, "copy_number", layer=None, key=donor_key)
        copies = table.by_donor(table.of_genes(genes), len(donors))

    level_row, copy_row = (own.index.get_indexer(pd.Index(pairs["gene"])) for own in (levels, copies))
    reasons = np.select(
        [pairs["gene"] == "", level_row < 0, copy_row < 0],
        ["the element has no gene", "the gene is not in expression", "the gene is not in copy_number"],
        "",
    ).astype(object)
    counts, effects = np.zeros((2, len(pairs)), np.int64), np.full((4, len(pairs)), np.nan)
    known, size = np.flatnonzero(reasons == ""), _BATCH_VALUES // (len(donors) * (tissues.max() + 2)) + 1
    batches = [known[start : start + size] for start in range(0, len(known), size)]
    for rows in progress(batches, total=len(batches), unit="batch"):
        level, copy = levels.to_numpy()[level_row[rows]], copies.to_numpy()[copy_row[rows]]
        own = models.Donors.of(level, mutated[rows].toarray(), copy, tissues)
        counts[:, rows] = own.is_mutated.sum(axis=1), own.is_wild_type.sum(axis=1)
        reasons[rows] = models.obstacles(own, min_donors)
        if (is_tested := reasons[rows] == "").any():
            effects[:, rows[is_tested]] = _TESTS[method](own.take(is_tested))

    found = dict(zip(("n_mutated", "n_wild_type", *models.Effects._fields), (*counts, *effects), strict=True))
    result = pairs.assign(
        **found, qvalue=benjamini_hochberg(found["pvalue"]), reason=pd.array(reasons, "str")
    )
    return result.sort_values("pvalue", kind="stable", ignore_index=True)
