from __future__ import annotations

import logging
import warnings
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.counts import ratio
from oncoverse.core.errors import InputError
from oncoverse.core.expression import Block, Expression, Scale
from oncoverse.core.options import check_sizes
from oncoverse.core.rowwise import product
from oncoverse.core.slots import check_new_key
from oncoverse.core.statistics import gene_names

from .._results import write_result
from .._sampling import Seed, sample_of
from .._slides import Slides
from .._variable_genes import VariableGenes

logger = logging.getLogger("oncoverse")
Floats = NDArray[np.floating]
MAX_PROGRAMS = 50
MAX_FACTORISED_SPOTS = 10_000
MAX_DEVIATIONS = 10
NOISE_MARGIN = 1.05
MAX_STEPS = 300


def programs(
    adata: Any,
    n_programs: int = 8,
    *,
    n_genes: int = 2000,
    n_top: int = 50,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "programs",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> None:
    """Find expression programs, sets of genes that rise together, by non-negative matrix factorisation.

    Variable genes are scaled to unit variance, and neither centred nor logged. Shallow spots weigh less.
    Slides are pooled, so that a program means the same on each; some may then be one patient's. Past 10,000
    spots, the programs are learnt from a sample and fitted to every spot.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    n_programs
        How many programs to find, from 2 to 50. Fewer are given if only fewer stand out from noise.
    n_genes, n_top
        How many variable genes to use, and to list for each program.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    key_added
        Where to store the result, in place of `programs`.
    rng
        A seed or generator.
    n_jobs
        Threads for reading expression. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `obsm["programs"]`
        A DataFrame of each spot's usage of `program_1`, the most used, and so on. Rows sum to 1, or are NaN
        for a spot that uses none.
    `uns["programs"]`
        `params`; `input`; `usage`, each `program`'s `mean` on each `slide`; `genes`, with `program`, `rank`,
        `gene`, `weight` and `score`, which ranks them: the weight less its mean in the other programs.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added)
    check_sizes(2, n_programs=n_programs, n_genes=n_genes)
    check_sizes(1, n_top=n_top)
    if n_programs > MAX_PROGRAMS:
        raise InputError(f"n_programs is {n_programs}, and the limit is {MAX_PROGRAMS}.")
    expression = Expression(slides.adata, layer=layer, use_raw=use_raw, scale=scale)
    expression.warn_if_scale_assumed()
    rows = np.sort(np.concatenate([slide.rows for slide in slides.tissues()]))
    random = np.random.default_rng(rng)
    variable = VariableGenes(expression, rows, n_genes, random, n_jobs)
    sample = variable.read(sample_of(rows, MAX_FACTORISED_SPOTS, random), variable.levelled)
    if n_programs >= min(sample.shape):
        raise InputError(
            f"{n_programs} programs are too many for {sample.shape[0]} spots and {sample.shape[1]} genes. "
            "Lower n_programs."
        )
    mean = np.asarray(sample.mean(axis=0, dtype=np.float64)).ravel()
    variance = np.asarray(sample.power(2).mean(axis=0, dtype=np.float64)).ravel() - mean**2
    # The floor keeps a gene that hardly varies from being blown up.
    spread = np.sqrt(np.maximum(variance, (mean / MAX_DEVIATIONS) ** 2 + 1e-12)).astype(np.float32)

    def standardise(rows: Block | sparse.csr_matrix) -> Any:
        np.minimum(rows.data / spread[rows.indices], MAX_DEVIATIONS, out=rows.data)
        return rows

    weights = _factorise(standardise(sample), n_programs, random)
    by_gene = weights.T.astype(np.float32, order="C")
    blocks = expression.map_blocks(
        lambda block: product(standardise(variable.levelled(block)), by_gene), n_jobs=n_jobs
    )
    usage = _least_squares(np.concatenate([part for _, part in blocks]), weights @ weights.T)
    usage = ratio(usage, usage.sum(axis=1, keepdims=True) * slides.in_tissue[:, None])
    order = np.argsort(-np.nansum(usage, axis=0), kind="stable")
    names = [f"program_{number + 1}" for number in range(len(order))]
    table = pd.DataFrame(usage[:, order], slides.adata.obs_names, names)
    means = table.assign(slide=slides.libraries).groupby("slide", observed=True).mean().reset_index()
    write_result(
        slides,
        "tl.programs",
        key_added,
        {"n_programs": n_programs, "n_genes": n_genes, "n_top": n_top},
        {
            "input": expression.provenance(),
            "genes": _top_genes(weights[order], names, gene_names(expression)[variable.genes], n_top),
            "usage": means.melt("slide", var_name="program", value_name="mean"),
        },
        obsm={key_added: table},
    )


def _factorise(sample: sparse.csr_matrix, n_programs: int, random: np.random.Generator) -> Floats:
    """Give programs by genes, each program summing to 1."""
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning

    # No spot may outweigh the usual one, or the noisiest would each get a program.
    lengths = np.sqrt(np.asarray(sample.power(2).sum(axis=1, dtype=np.float64)).ravel())
    sample.data /= np.repeat(lengths.clip(min=np.median(lengths[lengths > 0])), np.diff(sample.indptr))
    n_found = _count_above_noise(sample, n_programs, random)
    if n_found < 2:
        raise InputError("No program stands out from noise: the spots are too few, too shallow or too alike.")
    if n_found < n_programs:
        logger.warning("Only %d programs stand out from noise, not %d.", n_found, n_programs)
    model = NMF(n_found, init="nndsvda", max_iter=MAX_STEPS, random_state=int(random.integers(2**31)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The last steps barely move the programs.
        weights = model.fit(sample).components_.astype(np.float64)
    weights = weights[weights.any(axis=1)]
    return weights / weights.sum(axis=1, keepdims=True)


def _count_above_noise(sample: sparse.csr_matrix, most: int, random: np.random.Generator) -> int:
    """Count the singular values above those left once each gene is shuffled among the spots."""
    from scipy.sparse.linalg import svds

    shuffled = sample.tocsc()
    for start, stop in pairwise(shuffled.indptr):
        shuffled.indices[start:stop] = np.sort(random.choice(sample.shape[0], stop - start, replace=False))
    guess = random.random(min(sample.shape)).astype(np.float32)
    found, noise = (
        svds(matrix, k, v0=guess, tol=1e-2, return_singular_vectors=False)
        for matrix, k in ((sample, most), (shuffled, 2))
    )
    return int(np.sum(found > NOISE_MARGIN * noise.min()))  # The largest is the genes' means.


def _least_squares(products: Floats, gram: Floats) -> Floats:
    """Solve each spot's non-negative least squares, from its products with the programs, and theirs."""
    from scipy.optimize import nnls

    root = np.linalg.cholesky(gram + 1e-9 * gram.trace() * np.eye(len(gram)))
    upper, targets = np.ascontiguousarray(root.T), products @ np.linalg.inv(root).T
    usage = np.empty_like(targets)
    for row, target in enumerate(targets):
        usage[row] = nnls(upper, target, maxiter=100 * len(gram))[0]
    return usage


def _top_genes(weights: Floats, names: list[str], genes: pd.Index, n_top: int) -> pd.DataFrame:
    scores = weights - (weights.sum(axis=0) - weights) / (len(weights) - 1)
    top = np.argsort(-scores, axis=1, kind="stable")[:, :n_top]
    program, rank = np.nonzero(np.take_along_axis(scores, top, axis=1) > 0)
    gene = top[program, rank]
    return pd.DataFrame(
        {
            "program": pd.Categorical.from_codes(program, pd.Index(names)),
            "rank": rank + 1,
            "gene": genes[gene].to_numpy(),
            "weight": weights[program, gene],
            "score": scores[program, gene],
        }
    )
