from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Expression, Scale, rna_of
from oncoverse.core.options import check_sizes, listed
from oncoverse.core.samples import SampleKey, find_samples
from oncoverse.core.slots import check_new_key, given
from oncoverse.core.statistics import gene_names

from .._program.collections import (
    Collections,
    collection_table,
    match_collections,
    membership,
    overlap_table,
)
from .._program.differences import by_cell, by_sample
from .._program.findings import account, enrichment_table, judge, report
from .._program.sides import Labels, choose_sides

if TYPE_CHECKING:
    from anndata import AnnData

METHODS = ("auto", "pseudobulk", "wilcoxon")


def gene_program(
    adata: AnnData,
    gene_sets: Collections | None = ("kegg_metabolism", "reactome_metabolism"),
    *,
    groupby: str = "malignancy",
    group: Labels = "malignant",
    reference: Labels = "normal",
    reference_key: str | None = None,
    reference_cat: Labels | None = None,
    sample_key: SampleKey = None,
    method: Literal["auto", "pseudobulk", "wilcoxon"] = "auto",
    min_cells: int = 10,
    min_share: float = 0.1,
    min_log2_fold_change: float = 0.25,
    max_qvalue: float = 0.05,
    pathways: Collections | Literal[False] | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "gene_program",
    n_jobs: int | None = None,
) -> None:
    """Find the genes that differ between malignant and normal cells and belong to given pathways.

    With the default sets this is a programme of malignant metabolism, as in the 3S-MMR study. Pass
    :func:`oncoverse.malignant.get.gene_program` to `survival.tl.fit`. See :doc:`/therapy_program`.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    gene_sets
        A differential gene must be in one of these sets; None keeps them all. A collection is a name from
        :func:`oncoverse.core.datasets.gene_sets`, a GMT path, a dict or a long table. Give one, or up to 20
        in a list or a dict.
    groupby, group, reference
        A column of `obs`, and its label or labels on each side. The defaults also read True and False, or
        "tumour" and "normal". In a column with no label "normal", the reference is every other labelled
        cell. Other cells, such as the `uncertain`, are left out and counted.
    reference_key, reference_cat
        A column of `obs`, and its values that the reference cells must have. Name the tumour's cell type of
        origin, such as epithelium, or the programme will mostly tell it from immune and stromal cells.
    sample_key
        The column of patients or samples, as in :func:`oncoverse.core.tl.compare_groups`. False tests cells.
    method
        `"pseudobulk"`, a moderated t-test on each sample's mean profile; `"wilcoxon"`, the paper's test, in
        which cells count as independent; `"auto"`, the first if there are samples.
    min_cells
        The cells that a sample needs on a side to stand for it.
    min_share
        A gene is tested if this share of either side's cells express it.
    min_log2_fold_change, max_qvalue
        What makes a gene differential, up or down. The change is in log2(1 + mean count per 10,000).
    pathways
        The sets to look for in the programme, in any form of `gene_sets`. By default those of `gene_sets`,
        or without them MSigDB's hallmarks. False skips this step.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    key_added
        Where to store the result, in place of `gene_program`.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes `uns["gene_program"]`, which holds:

    `tests`
        A row for each tested gene, strongest first: `gene`, `direction`, `share` and `other_share` of cells
        that express it, `log2_fold_change`, `score` (t or z), `pvalue`, `qvalue`, the `unit` with `n_group`
        and `n_reference`, and whether it is `differential`, `in_gene_sets` and `in_program`.
    `genes`
        The programme: its rows of `tests`, with the `collections` that hold each gene.
    `samples`, `collections`, `overlaps`
        The cells of each sample and whether they were used; how many of each collection's genes were
        measured, tested and kept; the tested genes in each combination of collections.
    `enrichment`
        For each `direction` and `pathway`, its over-representation among the genes that could have entered
        the programme, with `pvalue`, `qvalue` and the `genes` in common.
    `params`, `input`
        The parameters; what was read, the `comparison` in words, and the cells left out.
    """
    whole, adata = adata, rna_of(adata)
    check_new_key(key_added, groupby)
    limits = {"min_share": min_share, "min_log2_fold_change": min_log2_fold_change, "max_qvalue": max_qvalue}
    _check_options(method, min_cells, limits)
    sides = choose_sides(adata, groupby, group, reference, reference_key, reference_cat)
    samples = find_samples(whole, False if method == "wilcoxon" else sample_key, besides=groupby)
    if samples.key is None and method == "pseudobulk":
        raise InputError("method='pseudobulk' needs samples. Name their column of obs: sample_key=.")
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    expression.warn_if_scale_assumed()
    matched = {} if gene_sets is None else match_collections(gene_sets, expression.genes, "gene_sets")
    searched = matched
    if pathways is not False and (pathways is not None or not matched):
        searched = match_collections(
            "hallmark" if pathways is None else pathways, expression.genes, "pathways"
        )

    if samples.key is None:
        found = by_cell(expression, sides, min_cells, min_share, n_jobs)
    else:
        found = by_sample(expression, sides, samples, min_cells, min_share, n_jobs)
    members = membership(matched, expression.genes.n_genes)
    genes = judge(found, samples, members, min_log2_fold_change, max_qvalue)
    genes.insert(0, "gene", gene_names(expression).to_numpy(dtype=object))
    tested, differential = genes.pvalue.notna().to_numpy(), genes.differential.to_numpy()
    collections = collection_table(matched, members, tested, differential)
    if matched and not collections.n_tested.any():
        raise InputError(
            f"None of the {tested.sum():,} expressed genes is in gene_sets, of whose genes "
            f"{members.any(axis=1).sum():,} are measured. Check the names, or pass gene_sets=None."
        )
    tests = genes[tested].sort_values("score", key=abs, ascending=False, kind="stable")
    program = tests[tests.in_program].drop(columns=["differential", "in_gene_sets", "in_program"])
    held = [", ".join(members.columns[row]) for row in members.to_numpy(dtype=bool)[program.index]]
    params = given(groupby=groupby, group=group, reference=reference, reference_key=reference_key)
    params |= given(reference_cat=reference_cat, sample_key=samples.key, min_cells=min_cells, **limits)
    record: dict[str, Any] = {
        "params": params | {"method": "wilcoxon" if samples.key is None else "pseudobulk"},
        "input": expression.provenance() | account(sides, samples, found),
        "tests": tests.reset_index(drop=True),
        "genes": program.assign(collections=pd.Categorical(held)).reset_index(drop=True),
        "samples": found.samples,
        "collections": collections,
        "overlaps": overlap_table(members[tested], differential[tested]),
    }
    if pathways is not False:
        record["enrichment"] = enrichment_table(genes, tested & genes.in_gene_sets.to_numpy(), searched)
    is_narrowed = reference_key is not None or listed(reference) not in (["normal"], ["rest"])
    report(record, genes, expression, is_narrowed=is_narrowed)
    adata.uns[key_added] = record


def _check_options(method: str, min_cells: int, limits: dict[str, float]) -> None:
    if method not in METHODS:
        raise InputError(f"method={method!r} is not known. Use one of {list(METHODS)}.")
    check_sizes(1, min_cells=min_cells)
    for name, value in limits.items():
        most = np.inf if name == "min_log2_fold_change" else 1
        if not isinstance(value, Real) or not 0 <= value <= most:
            raise InputError(f"{name} must be a number from 0 to {most}; got {value!r}.")
