from __future__ import annotations

import logging
import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.expression import Expression, Scale, rna_of
from oncoverse.core.slots import obs_groups
from oncoverse.core.statistics import gene_names

from .. import __version__
from .._markers import Markers, resolve_markers
from .._names import LINEAGES
from .._references.base import Reference
from .._training.labels import Labels, lineages_of, listed, read_labels, usable
from .._training.linear import fit_linear
from .._training.multinomial import fit_multinomial
from .._training.profiles import simulate_cells
from .._training.validation import assign_folds, cross_validate

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
MAX_LINEAR_GENES = 5000


def train(
    adata: AnnData | pd.DataFrame,
    label_key: str | None = None,
    *,
    method: Literal["linear", "sccancer2"] = "linear",
    markers: Markers | None = None,
    gene_selection: Literal["entropy", "hrg"] | None = None,
    n_genes: int | None = None,
    lineage: str | Iterable[str] | None = None,
    name: str | None = None,
    folds: int | None = None,
    sample_key: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> Reference:
    """Learn your own labels, from labelled cells or from a table of profiles.

    See :doc:`/subtype_training` for the method and its accuracy.

    Parameters
    ----------
    adata
        An AnnData, or a MuData, whose RNA modality is then read. Or a DataFrame of genes by labels that holds
        each label's mean expression on a linear scale; cells are then simulated from it.
    label_key
        The column of `obs` to learn, of 2 to 200 labels. Numbers are read as names. Cells that are empty,
        have no label or are `unknown` are left out, and so, with a warning, are labels with under 3 cells.
    method
        `"linear"`, calibrated linear discriminants; or `"sccancer2"`, the :doc:`recipe of that paper
        </subtype_sccancer2>`.
    markers
        A Garnett file, or a dict of gene lists by cell type. They join the genes. With `"sccancer2"` they
        also choose the training cells, weigh genes and reject cells.
    gene_selection
        For `"sccancer2"`: the `"entropy"` test, its default, or `"hrg"`, highly regional genes.
    n_genes
        How many genes to choose, besides markers. `"linear"` takes up to 5,000, and by default 1,000, or
        1,500 from 5,000 cells up. `"sccancer2"` takes 2,000 by default.
    lineage
        The lineage or lineages whose cells the reference labels, or `"any"`. By default those that the
        built-in reference finds among the labelled cells, so that T-cell subtypes go to no fibroblast.
    name
        The reference's column in `obsm["tme_labels"]`. By default `<label_key>_predicted`, or `"profiles"`.
    folds
        Cross-validate in this many folds, each with its share of every label.
    sample_key
        A column of `obs` with patients or samples. Cross-validation then holds out whole ones, in up to 5
        folds unless `folds` is given. The reference itself is always trained on all of them.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    rng
        A seed or generator, for folds and simulated cells.
    n_jobs
        Threads for reading cells. By default every core, up to eight.

    Returns
    -------
    A :class:`~oncoverse.subtype.Reference` for :func:`annotate`. Nothing is written to `adata`. `origin` has
    the method, parameters, cell counts and package version. `tables` has:

    `dropped`
        The cells that were left out, by label and reason.
    `training`
        For `"linear"`: each label's cells, how many were used, and their recall when held out.
    `validation`, `labels`, `confusion`
        After cross-validation: accuracy, kappa and macro-F1, pooled and by fold; precision, recall and F1 by
        label; and the cells of each label by call. With `sample_key`, `validation` names the samples.
    """
    _check_options(method, gene_selection, n_genes, name)
    lineages = None if lineage is None else _read_lineages(lineage)
    seed = int(rng) if isinstance(rng, Integral) else int(np.random.default_rng(rng).integers(2**32))
    params = {"label_key": label_key, "sample_key": sample_key, "rng": seed}
    if is_table := isinstance(adata, pd.DataFrame):
        if any(option is not None for option in (label_key, folds, sample_key, layer, use_raw)):
            raise InputError(
                "A DataFrame is read as profiles, genes by labels, and takes none of label_key, folds, "
                "sample_key, layer and use_raw. Wrap a table of cells by genes in anndata.AnnData()."
            )
        if scale not in (None, "counts", "linear", "cpm", "tpm", "fpkm"):
            raise InputError(f"Profiles must be means on a linear scale; got scale={scale!r}.")
        adata = simulate_cells(adata, np.random.default_rng(seed), is_linear=scale is not None)
        label_key, name, scale = "label", name or "profiles", "counts"
    adata = rna_of(adata)
    if label_key is None:
        raise InputError(
            f"Give label_key, the column of obs to learn. The columns are {list(adata.obs)[:30]}."
        )
    labels = read_labels(adata, label_key)
    samples = None if sample_key is None else obs_groups(adata, sample_key, "sample_key")
    expression = Expression(adata, layer=layer, use_raw=use_raw, scale=scale)
    genes = _gene_names(expression)
    sets = {} if markers is None else resolve_markers(markers, expression, genes)
    labels, dropped = usable(labels, expression, n_jobs)
    if n_genes is None:
        n_genes = 2000 if method == "sccancer2" else 1000 if labels.sizes.sum() < 5000 else 1500
    params["n_genes"] = n_genes = int(n_genes)
    matrix = expression.to_csr() if method == "sccancer2" else None

    def fit(labels: Labels) -> Reference:
        options: dict[str, Any] = {
            "name": name or f"{label_key}_predicted",
            "n_genes": n_genes,
            "n_jobs": n_jobs,
        }
        generator = np.random.default_rng(seed)
        if matrix is None:
            positions = [genes.index(gene) for members in sets.values() for gene in members]
            return fit_linear(
                expression, genes, labels.codes, labels.names, markers=positions, rng=generator, **options
            )
        cells = np.flatnonzero(labels.codes >= 0)
        options |= {"markers": sets, "gene_selection": gene_selection or "entropy"}
        return fit_multinomial(
            matrix[cells], genes, labels.codes[cells], labels.names, rng=generator, **options
        )

    validation = {}
    if folds is not None or samples is not None:
        fold_of_cell = assign_folds(labels, folds, samples, np.random.default_rng(seed))
        validation = cross_validate(fit, expression, labels, fold_of_cell, samples, n_jobs)
        params["folds"] = int(fold_of_cell.max()) + 1
    reference = fit(labels)
    reference.lineages = lineages_of(labels, expression, n_jobs) if lineages is None else lineages
    reference.tables |= {"dropped": dropped} | validation
    reference.origin |= {key: value for key, value in params.items() if value is not None} | {
        "method": method,
        "source": "profiles" if is_table else "cells",
        "markers": sets,
        "n_cells": int(labels.sizes.sum()),
        "n_dropped": int(dropped.n_cells.sum()),
        "input": expression.provenance(),
        "version": __version__,
    }
    expression.warn_if_scale_assumed()
    if "training" in reference.tables:
        _report_unlearnt(reference.tables["training"])
    return reference


def _check_options(method: str, gene_selection: str | None, n_genes: int | None, name: str | None) -> None:
    if method not in ("linear", "sccancer2"):
        raise InputError(f"method must be 'linear' or 'sccancer2'; got {method!r}.")
    if method == "linear" and gene_selection is not None:
        raise InputError(
            "gene_selection is for method='sccancer2'. The default method chooses its own genes."
        )
    most = MAX_LINEAR_GENES if method == "linear" else np.inf
    if n_genes is not None and not (isinstance(n_genes, Integral) and 2 <= n_genes <= most):
        raise InputError(
            f"n_genes must be a whole number from 2 up, and at most {MAX_LINEAR_GENES:,} for the default "
            f"method; got {n_genes!r}."
        )
    if name is not None and not (isinstance(name, str) and name):
        raise InputError(f"name must be text; got {name!r}.")


def _read_lineages(lineage: str | Iterable[str]) -> tuple[str, ...]:
    names = list(lineage) if isinstance(lineage, Iterable) and not isinstance(lineage, str) else [lineage]
    if names != ["any"] and not (names and all(name in LINEAGES for name in names)):
        raise InputError(f"lineage must be 'any', or one or more of {list(LINEAGES)}; got {lineage!r}.")
    return tuple(name for name in LINEAGES if name in names)


def _gene_names(expression: Expression) -> list[str]:
    """Name genes so that other data can find them: by current symbol, or else as these data do."""
    own = gene_names(expression).tolist()
    if all(map(str.isdigit, own[:100])) and len(spelled := expression.genes.spellings[0]) == len(
        expression.var_names
    ):
        own = pd.Series(spelled).groupby(expression.genes.gene_of_column).first().tolist()
    if expression.genes.species == "mouse":  # `symbols` would give the human orthologs.
        return own
    return [symbol or name for symbol, name in zip(expression.genes.symbols(), own, strict=True)]


def _report_unlearnt(table: pd.DataFrame) -> None:
    """Speak up if held-out cells show that the labels, or some of them, were not learnt."""
    chance = 1 / len(table)
    error = np.sqrt(chance * (1 - chance) * np.sum(1 / table.n_used)) / len(table)
    if table.recall.mean() < min(chance + 3 * error, 0.9):
        warnings.warn(
            f"The labels were not learnt: held-out cells get theirs {table.recall.mean():.0%} of the time, "
            f"and guessing gives {chance:.0%}. Check that the labels are in the order of the cells.",
            OncoverseWarning,
            stacklevel=3,
        )
    elif len(missed := table[table.recall == 0]):
        logger.warning(
            "No held-out cell of these labels got its own, so expect to miss them: %s. Merge them into "
            "related labels, or add cells.",
            listed(missed.label.tolist(), missed.n_cells.to_numpy()),
        )
