from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.expression import Expression, Scale
from oncoverse.core.options import check_sizes, listed
from oncoverse.core.slots import check_new_key, given, obs_groups
from oncoverse.core.statistics import benjamini_hochberg, gene_names, wilcoxon_genes

from .._depth import matched_counts
from .._gene_families import ANTIBODY_SEGMENTS, MITOCHONDRIAL, RIBOSOMAL, in_families
from .._results import write_result
from .._sampling import fresh_generators
from .._slides import Slides
from .._structure_signatures import BUILT_IN, DERIVING_TOOL, MIN_GENES, SUFFIX, storable_name

logger = logging.getLogger("oncoverse")
MIN_SPOTS = 5
MIN_SHARE, MIN_LOG2_FOLD = 0.1, 0.25  # The cuts of Seurat 4's FindMarkers.


def derive_signature(
    adata: Any,
    region_key: str,
    region: str | bool | Sequence[str],
    *,
    n_genes: int = 50,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> None:
    """Make a signature of the genes that mark a region, for :func:`oncoverse.spatial.tl.structures`.

    Genes are ranked by the Wilcoxon test against the other spots of the same slide, once both are thinned
    to the same depths. Mitochondrial and ribosomal genes and antibody segments are left out.
    See :doc:`/spatial_structures`.

    Parameters
    ----------
    adata
        An AnnData, MuData or SpatialData.
    region_key, region
        A column of `obs`, and the label or labels that mark the region. Unlabelled spots count as the rest.
        A slide takes part if it has five spots inside and five outside.
    n_genes
        The most genes to keep.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData.
    key_added
        Where to store the result. By default `capsule_signature` for the region "capsule".
    rng
        A seed or generator for the thinning.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `uns["<region>_signature"]`
        `params`, `input`; `name`, the key under which its structures are stored; `slides`, those that took
        part; `genes`, best first: `gene`, `score` (z), `log2_fold_change`, `share` and `other_share` (of
        spots that express it), and `qvalue`, which takes spots as independent and so only ranks. All are of
        the thinned counts.
    """
    slides = Slides(adata, table_key, library_key)
    check_sizes(MIN_GENES, n_genes=n_genes)
    labels = obs_groups(slides.adata, region_key, "region_key")
    marked = listed(region)
    if not marked or not set(marked) <= set(labels.categories):
        raise InputError(
            f"region={region!r} is not among obs[{region_key!r}]: {list(labels.categories[:30])}."
        )
    stem = storable_name(region_key if marked == ["True"] else "_".join(marked))
    key = stem + SUFFIX if key_added is None else key_added
    check_new_key(key)
    is_inside = np.asarray(labels.isin(marked))
    used = [
        one for one in slides.tissues() if np.bincount(is_inside[one.rows], minlength=2).min() >= MIN_SPOTS
    ]
    if not used:
        raise InputError(
            f"No slide has {MIN_SPOTS} spots in the region {region!r} and {MIN_SPOTS} outside it. "
            f"{is_inside.sum():,} of {len(is_inside):,} spots are inside. Mark another area."
        )
    expression = Expression(slides.adata, layer=layer, use_raw=use_raw, scale=scale)
    expression.warn_if_scale_assumed()
    fresh, sides = fresh_generators(rng), (~is_inside).astype(np.int64)
    thinned = (
        (matched_counts(slides.adata, expression, rows, sides[rows], MIN_SPOTS, fresh(), n_jobs), sides[rows])
        for rows in (one.rows for one in used)
    )
    table = _markers(expression, thinned, n_jobs).head(n_genes)
    if len(table) < MIN_GENES:
        raise InputError(
            f"Only {len(table)} genes are clearly higher in the region {region!r}, and a signature needs "
            f"{MIN_GENES}. Mark a larger or purer area."
        )
    if len(table) < n_genes:
        logger.warning("Only %d genes are clearly higher in the region %r.", len(table), region)
    name = key.removesuffix(SUFFIX)
    if name in (key, region_key, "") or name.lower() in BUILT_IN:  # Its structures must not displace these.
        name += "_structures"
    record = {"name": name, "genes": table, "input": expression.provenance()}
    params = given(region_key=region_key, region=marked, n_genes=n_genes)
    write_result(slides, DERIVING_TOOL, key, params, record | given(slides=[one.name for one in used]))


def _markers(
    expression: Expression, slides: Iterable[tuple[Any, NDArray[np.int64]]], n_jobs: int | None
) -> pd.DataFrame:
    """Test within each slide and combine, so that what sets a slide apart is not taken for the region's."""
    from scipy.special import ndtr

    found, weights = [], []
    for counts, sides in slides:
        test = wilcoxon_genes(Expression(counts, scale="counts"), sides, tie_correct=True, n_jobs=n_jobs)
        found.append([test.z[0], test.seurat_log2_fold_change[0], test.share[0], test.other_share[0]])
        weights.append(np.sqrt(len(sides) * sides.var()))
    z, fold, share, other_share = np.average(found, axis=0, weights=weights)
    z *= np.sum(weights) / np.linalg.norm(weights)  # Stouffer's sum.
    table = pd.DataFrame({"gene": np.asarray(gene_names(expression), dtype=object), "score": z})
    table = table.assign(log2_fold_change=fold, share=share, other_share=other_share)
    table["qvalue"] = benjamini_hochberg(2 * ndtr(-np.abs(z)))
    is_marker = (z > 0) & (table["qvalue"] < 0.05) & (fold > MIN_LOG2_FOLD) & (share >= MIN_SHARE)
    is_marker &= ~in_families(expression, MITOCHONDRIAL, RIBOSOMAL, ANTIBODY_SEGMENTS)
    return table[is_marker].sort_values("score", ascending=False, kind="stable", ignore_index=True)
