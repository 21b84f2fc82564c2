from __future__ import annotations

import logging
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.compute import ordered_map, progress, thread_count
from oncoverse.core.errors import InputError
from oncoverse.core.expression import Expression, Scale
from oncoverse.core.slots import check_new_key, given
from oncoverse.core.statistics import benjamini_hochberg

from .._borders import CONTACT, Borders, Clusters, as_labels, find_borders, named_clusters
from .._molecules import read_levels
from .._pairs import MatchedPairs, Pairs, match_pairs, read_pairs
from .._results import write_result
from .._signalling import Boundary, measure, no_tests
from .._slides import Slides

logger = logging.getLogger("oncoverse")
USUAL_SHARE = 0.1
MAX_PERMUTATIONS = 1_000_000
MAX_TESTS = 20_000_000


def boundary_interactions(
    adata: Any,
    cluster_key: str,
    *,
    pairs: Pairs = "consensus",
    clusters: Clusters = None,
    min_spots: int = 20,
    pieces: Literal["pooled", "each"] | None = None,
    min_share: float | None = None,
    n_permutations: int = 1000,
    method: Literal["default", "sccancer2"] = "default",
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    key_added: str = "boundary_interactions",
    library_key: str | None = None,
    table_key: str | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> None:
    """Find ligand-receptor pairs that are stronger across a boundary than if its two sides were alike.

    Strength is the average of the ligand's mean on one side and the receptor's on the other, in counts per
    10,000, or 0 if either is 0. A complex counts as its weakest subunit. One partner alone can make a hit,
    and a hit shows expression, not signalling. See :doc:`/spatial_boundaries`.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData.
    cluster_key, clusters, min_spots
        Which boundaries to find, as in :func:`boundaries`. That need not be run first.
    pairs
        `"consensus"`, `"cellphonedb"`, or your own file or DataFrame. See
        :func:`oncoverse.spatial.datasets.ligand_receptor_pairs`.
    pieces
        Test the boundaries of two clusters on a slide `"pooled"`, the default, or `"each"` by itself.
    min_share
        The share of its side's spots that must express each gene of a pair. By default 0.1, or on data as
        shallow as Visium HD's bins, twice the mean count of a gene in a spot of the boundary.
    n_permutations
        How often the sides' labels are shuffled.
    method
        `"sccancer2"` is the paper's test: ties count as evidence, nothing is corrected, and by default each
        piece is tested with no filter. It finds hits in shuffled data, and its `qvalue` is NaN.
    layer, use_raw, scale
        The matrix to read and its scale. See :doc:`/input`.
    key_added
        The name of the results.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    rng, n_jobs
        A seed or generator, and the number of threads.

    Returns
    -------
    Nothing. Writes:

    `uns["boundary_interactions"]`
        A table with a row for each boundary, direction and pair, the smallest p-value first: `slide`,
        `source` and `target` (the clusters of the ligand and the receptor), `ligand`, `receptor`, `strength`,
        `pvalue`, `qvalue` (Benjamini-Hochberg over all rows, of all slides), and what lies behind them.
    `uns["boundary_interactions_info"]`
        `params`; `input`; `slides`; `n_pairs`, `n_unmeasured_pairs` and `n_rare`, the tests left out as too
        few spots of the whole boundary express a gene; and the tables that :func:`boundaries` writes.
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added)
    as_published = method == "sccancer2"
    pieces = ("each" if as_published else "pooled") if pieces is None else pieces
    min_share = 0.0 if as_published and min_share is None else min_share
    _check_options(method, pieces, min_share, n_permutations)
    threads, named = thread_count(n_jobs), named_clusters(clusters)
    expression = Expression(slides.adata, layer=layer, use_raw=use_raw, scale=scale)
    matched = match_pairs(read_pairs(pairs), expression.genes)
    borders = find_borders(slides, cluster_key, named, min_spots)
    units, sides = _units(borders, pieces)
    if (n_tests := 2 * len(units) * len(matched.names)) > MAX_TESTS:
        raise InputError(
            f"{len(units):,} boundaries and {len(matched.names):,} pairs make {n_tests:,} tests; the limit "
            f"is {MAX_TESTS:,}. Use pieces='pooled', raise min_spots, or name fewer clusters."
        )
    expression.warn_if_scale_assumed()
    # Every boundary gets the same seeds, so that its p-values do not depend on what else is tested.
    seeds = np.random.default_rng(rng).integers(2**64, size=n_permutations, dtype=np.uint64)
    is_read = np.bincount(sides.indices, minlength=slides.adata.n_obs) > 0
    values, depth = read_levels(expression, is_read, matched.genes, n_jobs)
    row_of_spot = np.cumsum(is_read) - 1

    def test(stored: slice) -> dict[str, NDArray[Any]]:
        spots = sides.indices[stored]
        rows = row_of_spot[spots]
        boundary = Boundary(values[rows].tocsc(), sides.data[stored] - 1, depth[rows], slides.xy[spots])
        share = (
            min(USUAL_SHARE, 2 * boundary.depth.mean() / expression.genes.n_genes)
            if min_share is None
            else min_share
        )
        return measure(boundary, matched.subunits, share, seeds, as_published)

    tested = ordered_map(test, map(slice, sides.indptr[:-1], sides.indptr[1:], strict=True), threads)
    results = list(progress(tested, total=len(units), unit="boundary"))
    table = _long_table(units, results, matched, as_published)
    if len(units) and not table.is_expressed.any():
        logger.warning("No pair has its genes in enough spots of their sides. Lower min_share to test more.")
    logger.info("%d of %d pairs have a gene that is not measured.", matched.n_unmeasured, matched.n_given)

    params = given(cluster_key=cluster_key, clusters=named, min_spots=min_spots, pieces=pieces, method=method)
    params |= {"pairs": "table" if isinstance(pairs, pd.DataFrame) else str(pairs)}
    params |= given(
        min_share=min_share, n_permutations=n_permutations, rng=rng if isinstance(rng, Integral) else None
    )
    record = borders.record() | {
        "input": expression.provenance(),
        "slides": slides.libraries.categories.to_numpy(dtype=object),
        "n_pairs": matched.n_given,
        "n_unmeasured_pairs": matched.n_unmeasured,
        "n_rare": n_tests - len(table),
    }
    write_result(
        slides, "tl.boundary_interactions", f"{key_added}_info", params, record, uns={key_added: table}
    )


def _check_options(method: str, pieces: str, min_share: float | None, n_permutations: int) -> None:
    if method not in ("default", "sccancer2"):
        raise InputError(f"method must be 'default' or 'sccancer2', not {method!r}.")
    if pieces not in ("pooled", "each"):
        raise InputError(f"pieces must be 'pooled' or 'each', not {pieces!r}.")
    if min_share is not None and not (isinstance(min_share, Real) and 0 <= float(min_share) <= 1):
        raise InputError(f"min_share must be from 0 to 1, not {min_share!r}.")
    if not isinstance(n_permutations, Integral) or not 1 <= n_permutations <= MAX_PERMUTATIONS:
        raise InputError(f"n_permutations must be from 1 to {MAX_PERMUTATIONS:,}, not {n_permutations!r}.")


def _units(borders: Borders, pieces: str) -> tuple[pd.DataFrame, sparse.csc_matrix]:
    """What is tested as one, and its spots' sides."""
    if pieces == "each":
        return borders.table[["boundary", *CONTACT]], borders.sides
    units = borders.table[CONTACT].drop_duplicates()
    sides = borders.sides
    starts = sides.indptr[[*units.index, sides.shape[1]]]  # The pieces of two clusters lie side by side.
    return units, sparse.csc_matrix((sides.data, sides.indices, starts), (sides.shape[0], len(units)))


def _long_table(
    units: pd.DataFrame, results: list[dict[str, NDArray[Any]]], matched: MatchedPairs, as_published: bool
) -> pd.DataFrame:
    unit = np.repeat(np.arange(len(units)), [len(result["pair"]) for result in results])
    results = results or [no_tests(as_published)]
    columns = {name: np.concatenate([result.pop(name) for result in results]) for name in list(results[0])}
    columns["qvalue"] = np.full(len(unit), np.nan) if as_published else benjamini_hochberg(columns["pvalue"])
    order = np.lexsort((-columns["strength"], columns["pvalue"]))
    columns = {name: columns.pop(name)[order] for name in list(columns)}
    # Built in one go, since pandas takes most of a millisecond to add each column.
    table: dict[Any, Any] = {name: units[name].array[unit[order]] for name in units}
    a, b, is_from_b = table.pop("cluster_a"), table.pop("cluster_b"), columns.pop("source") == 1
    table["source"], table["target"] = (
        as_labels(np.where(is_from_b, second.codes, first.codes), a.categories)
        for first, second in ((a, b), (b, a))
    )
    pair = columns.pop("pair")
    for partner in ("ligand", "receptor"):
        codes, names = pd.factorize(matched.names[partner].to_numpy(dtype=object))
        is_used = np.bincount(codes[pair], minlength=len(names)) > 0
        table[partner] = as_labels((np.cumsum(is_used) - 1)[codes[pair]], names[is_used])
    table |= {name: columns.pop(name) for name in ("strength", "pvalue", "qvalue")}
    return pd.DataFrame(table | columns, copy=False)
