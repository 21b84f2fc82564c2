"""Score gene sets slide by slide, by default in a way that sequencing depth does not move."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core import datasets
from oncoverse.core.errors import InputError
from oncoverse.core.expression import Block, Expression, Scale
from oncoverse.core.gene_sets import GeneSets, MatchedSet, match_sets
from oncoverse.core.rowwise import product
from oncoverse.core.signatures import TARGET_SUM
from oncoverse.core.slots import storable_columns
from oncoverse.core.tl._score_signatures import block_scorer, judged_coverage
from oncoverse.core.values import find_columns, read_values

from ._sampling import of_rows
from ._slides import Slides

SetMethod = Literal["relative", "module", "mean"]
MIN_GENES, MIN_COVERAGE = 3, 0.1
Scorer = Callable[[Block], NDArray[np.floating]]


class Reading(NamedTuple):
    """How to read expression."""

    layer: str | None
    use_raw: bool | None
    scale: Scale | None
    n_jobs: int | None

    def expression(self, slides: Slides) -> Expression:
        return Expression(slides.adata, layer=self.layer, use_raw=self.use_raw, scale=self.scale)


def linear_values(slides: Slides, keys: str | Sequence[str], reading: Reading) -> pd.DataFrame:
    """Read keys, with genes as counts per 10,000: the mean of their logs would rise with depth."""
    values = read_values(slides.adata, keys, **reading._asdict())
    genes = [name for name, column in find_columns(slides.adata, keys).items() if column is None]
    if genes:
        values[genes] = np.expm1(values[genes])
    return values


def score_sets(
    slides: Slides, gene_sets: GeneSets, method: str, reading: Reading, without: Collection[str] = ()
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Give spots by sets, and a record of `input` and `coverage`. The genes `without` leave every set."""
    if method not in get_args(SetMethod):
        raise InputError(
            f"method={method!r} is not one of {list(get_args(SetMethod))}. For other scores, run "
            "core.tl.score_signatures and give its result as keys."
        )
    if isinstance(gene_sets, str) and not (os.sep in gene_sets or "." in gene_sets):
        gene_sets = datasets.gene_sets(gene_sets)  # type: ignore[arg-type]
    expression = reading.expression(slides)
    whole, banned = match_sets(gene_sets, expression.genes), expression.genes.locate(list(without))
    matched = {
        name: MatchedSet(np.setdiff1d(found.up, banned), np.setdiff1d(found.down, banned), found.missing)
        for name, found in whole.items()
    }
    coverage = judged_coverage(matched, MIN_GENES, MIN_COVERAGE)
    if len(without):
        coverage["left_out"] = [
            " ".join(np.array(list(without))[np.isin(banned, [*found.up, *found.down])])
            for found in whole.values()
        ]
    names = coverage.gene_set[coverage.scored].tolist()
    columns = storable_columns(names, slides.adata.obs_names.name)
    expression.warn_if_scale_assumed()

    scores = np.full((slides.adata.n_obs, len(names)), np.nan)
    for slide in slides.tissues():
        own = of_rows(expression, slide.rows)
        score = _scorer(own, [matched[name] for name in names], method, reading.n_jobs)
        for rows, part in own.map_blocks(score, total=TARGET_SUM, n_jobs=reading.n_jobs):
            scores[slide.rows[rows]] = part
    table = pd.DataFrame(scores, index=slides.adata.obs_names, columns=columns, copy=False)
    return table, {"input": expression.provenance(), "coverage": coverage}


def _scorer(expression: Expression, sets: list[MatchedSet], method: str, n_jobs: int | None) -> Scorer:
    if method != "relative":
        by_method = block_scorer(expression, sets, [method], {}, n_jobs)
        return lambda block: by_method(block)[method]
    weights = _relative_weights(expression, sets, n_jobs)

    def score(block: Block) -> NDArray[np.floating]:
        sums = product(block, weights)
        return sums[:, :-1] / np.where(sums[:, -1:] > 0, sums[:, -1:], np.nan)

    return score


def _relative_weights(
    expression: Expression, sets: list[MatchedSet], n_jobs: int | None
) -> NDArray[np.float32]:
    """Give a column a set, and one for all genes. Abundant genes weigh less; the average spot sums to 1.

    The sums are linear in counts, so fewer reads add noise to their ratio but hardly shift it.
    """
    n_genes = expression.genes.n_genes
    blocks = expression.map_blocks(
        lambda block: np.bincount(block.indices, block.data, n_genes), total=TARGET_SUM, n_jobs=n_jobs
    )
    means = sum((sums for _, sums in blocks), np.zeros(n_genes))
    means *= TARGET_SUM / max(means.sum(), 1.0)
    damping = 1 / (means + TARGET_SUM / max(int(np.count_nonzero(means)), 1))
    sets = [*sets, MatchedSet(np.arange(n_genes, dtype=np.int32), np.empty(0, dtype=np.int32), [])]
    weights = np.zeros((n_genes, len(sets)), dtype=np.float32)
    for column, found in zip(weights.T, sets, strict=True):
        for genes, sign in ((found.up, 1), (found.down, -1)):
            column[genes] += sign * damping[genes] / (damping[genes] @ means[genes] or 1.0)
    return weights


def keys_and_sets(
    slides: Slides,
    keys: str | Sequence[str] | None,
    gene_sets: GeneSets | None,
    method: str,
    reading: Reading,
    without: Collection[str] = (),
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Give spots by keys and then sets, and what to record of how they were read."""
    if keys is None and gene_sets is None:
        raise InputError("There is nothing to test. Give keys or gene_sets.")
    parts = [] if keys is None else [linear_values(slides, keys, reading)]
    record = {str(name): about for part in parts for name, about in part.attrs.items()}
    if gene_sets is not None:
        scores, about = score_sets(slides, gene_sets, method, reading, without)
        parts, record = [*parts, scores], record | about
    values = pd.concat(parts, axis=1)
    if values.columns.has_duplicates:
        twice = values.columns[values.columns.duplicated()].tolist()
        raise InputError(f"{twice[:5]} name both a key and a gene set. Give each once, or rename the set.")
    return values, record
