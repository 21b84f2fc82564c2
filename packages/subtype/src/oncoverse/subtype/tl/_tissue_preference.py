from __future__ import annotations

import logging
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.counts import cross_count, ratio
from oncoverse.core.errors import InputError
from oncoverse.core.expression import rna_of
from oncoverse.core.options import check_sizes
from oncoverse.core.slots import MISSING, as_groups, check_new_key, few_groups, given, members
from oncoverse.core.statistics import benjamini_hochberg

from .._label_columns import categorical, crossed, lineage_column, mark_unresolved, nest, read_labels
from .._preference import compare_tissues, expected_counts

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
MAX_TISSUES = 50
MAX_UNITS = 5000  # Pairs of a patient and a tissue.


def tissue_preference(
    adata: AnnData,
    tissue_key: str,
    label_key: str | None = None,
    *,
    within_lineage: bool = False,
    lineage_key: str | None = None,
    sample_key: str | None = None,
    patient_key: str | None = None,
    min_cells: int = 10,
    key: str = "tme",
    key_added: str = "tissue_preference",
    rng: int | np.random.Generator | None = 0,
) -> None:
    """Measure which tissues each label prefers, as Ro/e. See :doc:`/subtype_comparison`.

    Ro/e is a label's cells in a tissue over the number that a chi-square test expects (Zhang et al. 2018).
    It pools cells, so one large sample can decide it. Name samples or patients to test it across them.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read and written.
    tissue_key
        A column of `obs` with up to 50 tissues or conditions.
    label_key
        A column of `obs`, or a reference in `obsm["tme_labels"]`. By default `"tme_subtype"`. Cells without a
        label or a tissue are left out; `unknown` is a label like any other.
    within_lineage
        Compare each label with the rest of its lineage, and not with all cells.
    lineage_key
        The column of lineages for `within_lineage`. By default `"tme_lineage"`.
    sample_key
        A column of `obs`. Each sample counts once in the tests, and is taken to be from its own patient.
    patient_key
        A column of `obs`, which takes the place of `sample_key`. A patient's samples of one tissue are
        pooled, and a patient who has several tissues is compared with themself.
    min_cells
        The cells, of the lineage if `within_lineage`, that a patient's tissue needs to enter the tests.
    key
        The `key_added` given to :func:`annotate`.
    key_added
        The name of the results.
    rng
        The seed of the permutations.

    Returns
    -------
    Nothing. Writes `uns["tissue_preference"]`:

    `table`
        For each `lineage`, `label` and `tissue`: `n_cells`, `expected` and `ro_e`. With samples or patients,
        also the `difference` between the label's share in this tissue and in the others, averaged over
        `n_patients`, with a two-sided `pvalue`, and a `qvalue` over the whole table.
    `params`, `input`
        The parameters; how many cells were left out, and why.
    """
    adata = rna_of(adata)
    check_new_key(key_added, key)
    check_sizes(1, min_cells=min_cells)
    label_key = label_key or f"{key}_subtype"
    labels, tissues = read_labels(adata, label_key, key), few_groups(adata, tissue_key, "tissue_key")
    if label_key == f"{key}_subtype" or label_key not in adata.obs:
        labels = mark_unresolved(labels)
    if lineage_key and not within_lineage:
        raise InputError("lineage_key is used only with within_lineage=True. Pass that too, or leave it out.")
    if within_lineage and not (lineage_key := lineage_column(adata, lineage_key, key)):
        raise InputError("within_lineage needs lineages. Run subtype.tl.annotate first, or give lineage_key.")
    patients = few_groups(adata, sample_key, "sample_key")
    if patient_key:
        patients = few_groups(adata, patient_key, "patient_key")

    is_used = (labels != MISSING) & (tissues != MISSING)
    patients, tissues = patients[is_used], as_groups(pd.Series(tissues[is_used]))
    n_tissues = len(tissues.categories)
    if not 2 <= n_tissues <= MAX_TISSUES:
        raise InputError(
            f"The labelled cells come from {n_tissues:,} tissues in obs[{tissue_key!r}], and Ro/e needs 2 to "
            f"{MAX_TISSUES}. Name a column of tissues or conditions."
        )
    pairs, codes = nest(few_groups(adata, lineage_key, "lineage_key")[is_used], labels[is_used])
    by_lineage = members(pairs.lineage.cat.codes.to_numpy(), pairs.lineage.nunique())
    counts = cross_count((codes, tissues.codes), (len(pairs), n_tissues))
    expected = np.vstack([expected_counts(counts[rows]) for rows in by_lineage])
    values = {"n_cells": counts, "expected": expected, "ro_e": ratio(counts, expected)}
    left_out = {"n_cells_without_label_or_tissue": int(np.sum(~is_used))}
    if sample_key or patient_key:
        tests, untested = _test(codes, by_lineage, patients, tissues, min_cells, np.random.default_rng(rng))
        values, left_out = values | tests, left_out | untested
    if any(left_out.values()):
        logger.warning("Cells left out: %s.", left_out)
    params = given(tissue_key=tissue_key, label_key=label_key, lineage_key=lineage_key, min_cells=min_cells)
    adata.uns[key_added] = {
        "params": params | given(sample_key=sample_key, patient_key=patient_key),
        "input": left_out,
        "table": crossed(pairs, pd.DataFrame({"tissue": categorical(tissues.categories)}), **values),
    }


def _test(
    labels: NDArray[np.intp],
    by_lineage: list[NDArray[np.intp]],
    patients: pd.Categorical,
    tissues: pd.Categorical,
    min_cells: int,
    rng: np.random.Generator,
) -> tuple[dict[str, NDArray], dict[str, int]]:
    is_named, n_tissues = patients != MISSING, len(tissues.categories)
    units, seen = pd.factorize(
        (patients.codes.astype(np.intp) * n_tissues + tissues.codes)[is_named], sort=True
    )
    if len(seen) > MAX_UNITS:
        raise InputError(
            f"There are {len(seen):,} pairs of a patient and a tissue, and the limit is {MAX_UNITS:,}. Check "
            "that tissue_key names tissues."
        )
    patient, tissue = np.divmod(seen, n_tissues)
    counts = cross_count((units, labels[is_named]), (len(seen), sum(map(len, by_lineage))))
    shape, n_small = (counts.shape[1], n_tissues), 0
    tests: dict[str, NDArray] = {"n_patients": np.zeros(shape, dtype=np.int64)}
    tests |= {name: np.full(shape, np.nan) for name in ("difference", "pvalue")}
    for rows in by_lineage:
        own = counts[:, rows]
        is_large = own.sum(axis=1) >= min_cells
        n_small += int(own[~is_large].sum())
        if is_large.any() and len(rows) > 1:  # A label that is its whole lineage has nothing to differ from.
            found = compare_tissues(own[is_large], patient[is_large], tissue[is_large], n_tissues, rng)
            for name, values in found.items():
                tests[name][rows] = values
    tests["qvalue"] = benjamini_hochberg(tests["pvalue"].ravel())
    return tests, {
        "n_untested_cells_without_patient": int(np.sum(~is_named)),
        "n_untested_cells_in_small_samples": n_small,
    }
