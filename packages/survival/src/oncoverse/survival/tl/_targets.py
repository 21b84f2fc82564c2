"""Find genes that rise with a score in tumours, and that cell lines with a high score depend on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import CoverageError, InputError
from oncoverse.core.options import is_positive, listed
from oncoverse.core.slots import naming
from oncoverse.core.statistics import benjamini_hochberg, correlate

from .._cohorts import ByCohort, asked_genes, table_of
from .._input.cells import column_of, distinct, shown
from .._input.frames import frame_values
from .._input.genes import genes_of_var
from .._input.profiles import merge_repeats
from .._input.scale import Verdict
from .._model import Model
from .._outcome import Floats
from .._reports.targets import Targets
from .._scored import MIN_GROUP, Scored, read_scored

DEPENDENT = -0.5  # Halfway from no effect to that of the median essential gene, on DepMap's scale.


def targets(
    cohorts: Any,
    screen: Any,
    score: Model | str = "risk_score",
    *,
    genes: Sequence[str] | pd.DataFrame | None = None,
    dependency: str = "gene_effect",
    lineage_key: str | None = None,
    min_rho: float = 0.2,
    alpha: float = 0.05,
    fdr: bool = True,
    layer: ByCohort[str] | None = None,
    scale: ByCohort[str] | None = None,
) -> Targets:
    """Find genes whose expression in tumours rises with a score, and whose loss harms high-scoring lines.

    Parameters
    ----------
    cohorts
        The tumours: a MuData, a dict or list of AnnData or DataFrames, or one of those. They need no
        follow-up. Correlations are taken within each cohort, and averaged.
    screen
        An AnnData of cell lines, with their expression in `X`.
    score
        A model, which is applied to the tumours and the lines, or a column that both have.
    genes
        The genes to consider, such as druggable ones. By default all.
    dependency
        The table in `screen.obsm` of lines by genes, negative where a knockout slows growth.
    lineage_key
        A column of `screen.obs`. Lines are then compared only with others of their lineage.
    min_rho
        A candidate's Spearman correlation is above this with expression, and below minus this with the
        gene effect.
    alpha, fdr
        Both p-values of a candidate are below `alpha`, and so is its joint false discovery rate.
        `fdr=False` drops that last condition, which leaves the rule of the 3S-MMR paper.
    layer, scale
        How to read the tumours' expression, as in :func:`predict`.

    Returns
    -------
    A `Targets`, with the `candidates`, the table of all `genes`, and the `sources` of the two correlations.
    """
    if not (min_rho == 0 or is_positive(min_rho)) or not is_positive(alpha) or min_rho >= 1 or alpha > 1:
        raise InputError(f"min_rho and alpha must lie between 0 and 1; got {min_rho!r} and {alpha!r}.")
    if fdr not in (True, False):
        raise InputError(f"fdr must be True or False; got {fdr!r}. Give the level as alpha.")
    wanted = asked_genes(genes)
    with naming("screen"):
        effect = _gene_effect(screen, dependency)
        lineage = _lineages(screen, lineage_key)
    effect = effect if wanted is None else effect.loc[:, effect.columns.isin(wanted)]
    tumours = read_scored(cohorts, score, layer=layer, scale=scale)
    (lines,) = read_scored({"screen": screen}, score)
    expression = pd.concat([_expression(one, wanted) for one in tumours])
    if not expression.columns.isin(effect.columns).any():
        raise CoverageError(
            f"No gene{' of genes=' * (wanted is not None)} has both expression in the tumours "
            f"({shown(expression.columns, 3) or 'none'}) and a gene effect "
            f"({shown(effect.columns, 3) or 'none'}). Check the names."
        )
    cohort = np.repeat(np.arange(len(tumours)), [len(one.score) for one in tumours])
    scores = np.concatenate([one.score for one in tumours])
    table = _side("expression", scores, expression, cohort).join(
        _side("dependency", lines.score, effect, lineage), how="outer"
    )
    if table.dependency_rho.isna().all():
        raise InputError(
            "No gene effect varies over five scored lines"
            + f" of one lineage. Check that {lineage_key!r} names broad groups" * bool(lineage_key)
            + "."
        )
    table = _judged(table, min_rho, alpha, fdr)
    table["mean_effect"] = effect.mean()
    table["share_dependent"] = (effect < DEPENDENT).sum() / effect.count()
    return Targets.of(
        table.join(_model_columns(score, table.index)),
        _sources([*tumours, lines]),
        _points(tumours, expression, table.index[table.dependency_rho.notna()]),
        _points([lines], effect, table.index[table.dependency_rho.notna()]),
        [] if wanted is None else wanted.difference(table.index).tolist(),
        {"min_rho": min_rho, "alpha": alpha, "fdr": fdr, "lineage_key": lineage_key},
    )


def _gene_effect(screen: Any, key: str) -> pd.DataFrame:
    if not hasattr(screen, "obsm") or hasattr(screen, "mod"):
        raise InputError(f"Give an AnnData, as from io.read_screen, not a {type(screen).__name__}.")
    if not isinstance(frame := screen.obsm.get(key), pd.DataFrame):
        raise InputError(
            f"obsm[{key!r}] must be a DataFrame of lines by genes. obsm has {listed(screen.obsm)}."
        )
    names, places = genes_of_var(pd.DataFrame(index=frame.columns))
    values = frame_values(frame.loc[:, places >= 0])
    values[np.isinf(values)] = np.nan
    if not (values < 0).any():
        raise InputError(
            f"obsm[{key!r}] has no negative value, so it is not a gene effect. If it is DepMap's probability "
            "of dependency, give the gene effect file in its place."
        )
    return pd.DataFrame(merge_repeats(values, places[places >= 0], Verdict("zscore")), columns=names)


def _lineages(screen: Any, key: str | None) -> Any:
    if key is None:
        return None
    codes = pd.Series(distinct(column_of(table_of(screen), key, "the lineage"))[0])
    is_usable = (codes >= 0) & (codes.map(codes.value_counts()) >= MIN_GROUP)
    return pd.factorize(codes.where(is_usable))[0]


def _expression(one: Scored, wanted: pd.Index | None) -> pd.DataFrame:
    profiles = one.profiles(wanted)
    return pd.DataFrame(profiles.values, columns=profiles.genes, copy=False)


def _side(name: str, score: Floats, values: pd.DataFrame, strata: Any) -> pd.DataFrame:
    table = correlate(score, values.to_numpy(), strata).set_axis(values.columns)
    return table.assign(qvalue=benjamini_hochberg(table.pvalue)).add_prefix(f"{name}_")


def _judged(table: pd.DataFrame, min_rho: float, alpha: float, fdr: bool) -> pd.DataFrame:
    """Two lists that each hold their FDR do not make an intersection that holds it.

    `qvalue` is the r-value of Bogomolov and Heller (2018), in which each test pays for the genes that the
    other selected. Its weights of a half turn one-sided p-values into our two-sided ones.
    """
    rises = (table.expression_rho > min_rho) & (table.expression_pvalue < alpha)
    is_needed = (table.dependency_rho < -min_rho) & (table.dependency_pvalue < alpha)
    n_rising = (rises & table.dependency_rho.notna()).sum()
    n_needed = (is_needed & table.expression_rho.notna()).sum()
    both = table[rises & is_needed]
    cost = np.maximum(both.expression_pvalue * n_needed, both.dependency_pvalue * n_rising)
    qvalue = pd.Series(benjamini_hochberg(np.minimum(cost / len(both), 1)), both.index).reindex(table.index)
    is_candidate = qvalue < alpha if fdr else rises & is_needed
    return table.assign(
        expression_passes=rises, dependency_passes=is_needed, qvalue=qvalue, is_candidate=is_candidate
    )


def _model_columns(score: Model | str, genes: pd.Index) -> pd.DataFrame:
    if isinstance(score, str):
        return pd.DataFrame({"in_model": pd.NA, "model_share": np.nan}, genes).astype({"in_model": "boolean"})
    mass = score.weights.set_index("gene").weight ** 2
    in_model = pd.array(genes.isin(mass.index), dtype="boolean")
    share = (mass / mass.sum()).reindex(genes, fill_value=0.0)
    return pd.DataFrame({"in_model": in_model, "model_share": share}, genes)


def _sources(read: list[Scored]) -> pd.DataFrame:
    rows = [(one.name, np.isfinite(one.score).sum(), np.isnan(one.score).sum(), one.support) for one in read]
    return pd.DataFrame(rows, columns=["source", "n", "n_left_out", "support"])


def _points(read: list[Scored], values: pd.DataFrame, genes: pd.Index) -> pd.DataFrame:
    names = np.repeat([one.name for one in read], [len(one.score) for one in read])
    samples = np.concatenate([one.clinical.index.to_flat_index().astype(str) for one in read])
    scores = np.concatenate([one.score for one in read])
    index = pd.MultiIndex.from_arrays([names, samples, scores], names=["source", "sample", "score"])
    return values.loc[:, values.columns.isin(genes)].set_axis(index)[~np.isnan(scores)]
