from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Expression, Scale
from oncoverse.core.options import check_sizes, is_positive
from oncoverse.core.rowwise import product
from oncoverse.core.slots import check_new_key, given, naming
from oncoverse.core.statistics import gene_names, gene_table, wilcoxon_genes

from .._communities import communities, shared_neighbour_graph, vote
from .._results import write_result
from .._sampling import Seed, fresh_generators, of_rows, sample_of
from .._slides import Slides
from .._variable_genes import VariableGenes

if TYPE_CHECKING:
    from anndata import AnnData

MAX_CLUSTERED_SPOTS = 20_000
MAX_NEIGHBOURS = 100
_MARKER_NUMBERS = ["score", "log2_fold_change", "pvalue", "qvalue", "auc", "share", "other_share"]


def clusters(
    adata: Any,
    *,
    resolution: float = 0.5,
    n_neighbors: int = 20,
    n_genes: int = 2000,
    n_pcs: int = 30,
    use_rep: str | None = None,
    pooled: bool = False,
    n_markers: int = 50,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "cluster",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> None:
    """Cluster spots by their expression, and list each cluster's markers.

    It finds variable genes and PCA as scanpy does, then Louvain's clusters on shared neighbours. Past 20,000
    spots a sample is clustered, and the others join the cluster of their nearest. Positions are not used.
    The markers' p-values are descriptive: the clusters were made from the same genes.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    resolution, n_neighbors
        A higher resolution, or fewer neighbours (2 to 100), gives more clusters.
    n_genes, n_pcs
        How many variable genes and principal components to use.
    use_rep
        A key of `obsm` to cluster instead, such as a batch-corrected embedding.
    pooled
        Cluster all slides together, with no batch correction. By default each is clustered alone.
    n_markers
        The most markers to keep for a cluster.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    key_added
        Where to store the result, in place of `cluster`.
    rng
        A seed or generator.
    n_jobs
        Threads for reading expression. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `obs["cluster"]`
        `"0"` for the largest, `"1"` and so on, or `"A1_0"` for slide A1 of several that are clustered alone.
        A spot with no count of a variable gene, or with NaN in `use_rep`, has no cluster.
    `uns["cluster"]`
        `params`; `input`; `n_unclustered`; `markers`, with `slide`, `cluster` and the columns of
        :func:`oncoverse.core.tl.differential_expression`, against the other spots clustered with them.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added, use_rep)
    check_sizes(2, n_neighbors=n_neighbors, n_pcs=n_pcs)
    check_sizes(3, n_genes=n_genes)
    check_sizes(1, n_markers=n_markers)
    if not is_positive(resolution) or n_neighbors > MAX_NEIGHBOURS:
        raise InputError(f"resolution must be above 0, and n_neighbors at most {MAX_NEIGHBOURS}.")
    embedding = None if use_rep is None else _embedding(slides.adata, use_rep)
    expression = Expression(slides.adata, layer=layer, use_raw=use_raw, scale=scale)
    expression.warn_if_scale_assumed()
    parts = {one.name: one.rows for one in slides.tissues()}
    if pooled:
        parts = {"all slides": np.flatnonzero(slides.in_tissue)}

    codes, generator = np.full(slides.adata.n_obs, -1), fresh_generators(rng)
    names: list[str] = []
    tables = []
    for name, rows in parts.items():
        random = generator()
        with naming(name):
            if embedding is None:
                points = _components(expression, rows, n_genes, n_pcs, random, n_jobs)
            else:
                points = embedding[rows]
            labels = _cluster(points, resolution, n_neighbors, random)
        own = [f"{name}_" * (len(parts) > 1) + str(number) for number in range(labels.max() + 1)]
        codes[rows] = np.where(labels >= 0, labels + len(names), -1)
        names += own
        if len(own) > 1:
            tables.append(
                _markers(of_rows(expression, rows), labels, own, n_markers, n_jobs).assign(slide=name)
            )
    markers = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    kinds = dict.fromkeys(("slide", "cluster", "gene"), "category") | dict.fromkeys(
        _MARKER_NUMBERS, "float64"
    )
    params = given(resolution=resolution, n_neighbors=n_neighbors, n_genes=n_genes, n_pcs=n_pcs)
    write_result(
        slides,
        "tl.clusters",
        key_added,
        params | given(use_rep=use_rep, pooled=pooled, n_markers=n_markers),
        {
            "input": expression.provenance(),
            "markers": markers.reindex(columns=list(kinds)).astype(kinds),
            "n_unclustered": int(np.sum(codes < 0)),
        },
        obs={key_added: pd.Categorical.from_codes(codes, pd.Index(names))},
    )


def _embedding(adata: AnnData, key: str) -> NDArray[np.float32]:
    if key not in adata.obsm:
        raise InputError(f"use_rep={key!r} is not in obsm, which has {list(adata.obsm)}.")
    try:
        return np.asarray(adata.obsm[key], dtype=np.float32).reshape(adata.n_obs, -1)
    except (TypeError, ValueError) as error:
        raise InputError(f"obsm[{key!r}] is not a dense table of numbers. Give an embedding.") from error


def _components(
    expression: Expression,
    rows: NDArray[np.intp],
    n_genes: int,
    n_pcs: int,
    random: np.random.Generator,
    n_jobs: int | None,
) -> NDArray[np.float32]:
    """Project every spot on the principal axes of a sample. Empty spots get NaN."""
    from sklearn.decomposition import PCA

    variable = VariableGenes(expression, rows, n_genes, random, n_jobs)
    sample = variable.read(sample_of(rows, MAX_CLUSTERED_SPOTS, random), variable.logged)
    axes = PCA(min(n_pcs, min(sample.shape) - 1), svd_solver="arpack", random_state=0).fit(sample).components_
    weights = axes.T.astype(np.float32, order="C")
    blocks = of_rows(expression, rows).map_blocks(
        lambda block: product(variable.logged(block), weights), n_jobs=n_jobs
    )
    points = np.concatenate([part for _, part in blocks])
    points[~points.any(axis=1)] = np.nan
    return points


def _cluster(
    points: NDArray[np.float32], resolution: float, n_neighbors: int, random: np.random.Generator
) -> NDArray[np.int64]:
    """Number the clusters from the largest. Points with NaN get -1."""
    usable = np.flatnonzero(np.isfinite(points).all(axis=1))
    if len(usable) < 3:
        raise InputError(f"Only {len(usable)} spots have values to cluster, and 3 are needed.")
    sample = sample_of(usable, MAX_CLUSTERED_SPOTS, random)
    others, labels = np.setdiff1d(usable, sample, assume_unique=True), np.full(len(points), -1)
    labels[sample] = communities(shared_neighbour_graph(points[sample], n_neighbors), resolution, random)
    labels[others] = vote(points[sample], labels[sample], points[others], n_neighbors)
    labels[usable] = np.argsort(np.argsort(-np.bincount(labels[usable]), kind="stable"))[labels[usable]]
    return labels


def _markers(
    expression: Expression, labels: NDArray[np.int64], names: list[str], n_markers: int, n_jobs: int | None
) -> pd.DataFrame:
    test = wilcoxon_genes(expression, labels, n_jobs=n_jobs)
    is_top = np.argsort(np.argsort(-test.z, axis=1, kind="stable"), axis=1) < n_markers
    table = gene_table(test, dict(enumerate(names)), gene_names(expression), is_top & (test.z > 0))
    return table.rename(columns={"group": "cluster"})
