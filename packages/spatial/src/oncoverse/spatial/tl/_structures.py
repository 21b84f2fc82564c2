from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.errors import CoverageError, InputError
from oncoverse.core.expression import Block, Expression, Scale, targets
from oncoverse.core.signatures import TARGET_SUM
from oncoverse.core.slots import check_new_key, given, obs_groups
from oncoverse.core.statistics import gene_names

from .._autocorrelation import GlobalMoran, check_fdr
from .._hotspots import Counts, Rule, guarded_rule, published_rule
from .._molecules import restore_counts
from .._regions import REGIONS, distance_to
from .._results import write_result
from .._slides import Slide, Slides, pieces_of
from .._structure_signatures import find_signature, is_derived
from .._tiles import Units, tile_width, units_of
from .._weights import layout_weights, slide_weights

logger = logging.getLogger("oncoverse")
Floats = NDArray[np.float64]


def structures(
    adata: Any,
    signature: str | Sequence[str] | Mapping[str, Any] = "tls",
    *,
    method: Literal["default", "sccancer2"] = "default",
    rule: Rule = "fdr",
    fdr: float = 0.05,
    min_fold: float = 1.5,
    tile_size: float | None = None,
    region_key: str | None = "region",
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
) -> None:
    """Find and number the patches where a signature is high, such as tertiary lymphoid structures (TLS).

    A structure stands out from the rest of its slide, so it must cover under half of it. A `"tls"` is a
    patch rich in lymphocytes: confirm follicles on the image. See :doc:`/spatial_structures`.

    Parameters
    ----------
    adata
        An AnnData, MuData or SpatialData.
    signature
        `"tls"`, 36 built-in markers; `"tls50"`, downloaded on first use; a list of genes, or
        `{"name": genes}`; or the name of a signature from :func:`oncoverse.spatial.tl.derive_signature`, or
        its entry in the `uns` of any slide.
    method
        `"default"` tests local Moran's I with safeguards against depth, skew and single genes.
        `"sccancer2"` is the published recipe, without its gate on global I; it ignores `min_fold` and
        `tile_size`.
    rule
        `"fdr"` keeps the high spots whose local I is significant. `"z"` keeps only the highest of them.
    fdr
        The level of the tests.
    min_fold
        A structure reaches as far as the signature is this many times the slide's typical level.
    tile_size
        Cells and bins are pooled into squares this wide, in microns if the scale is known; 0 pools nothing.
        By default 50 µm, where spots are under 30 µm apart.
    region_key
        The column of `obs` whose label `malignant` marks the tumour. Without it, distances are NaN.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData.
    key_added
        Where to store the result. By default the signature's name, or `structure` for a list.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes, for the key `tls`:

    `obs["tls"]`, `obs["tls_id"]`
        Whether the spot is in a structure, and in which: "1" is the largest, or "name_1" with several slides.
    `obs["tls_score"]`
        The mean of the signature's log1p of counts per 10,000. NaN for a spot without counts.
    `uns["tls"]`
        `params`, `input`; `genes` and `missing_genes`; `unit`, of distances, and squared, of areas;
        `structures`, a row for each: `slide`, `structure` (its id), `number`, `n_spots`, `area`,
        `mean_score`, `x` and `y` (its centre, in the slide's coordinates) and `distance_to_tumour`
        (from its nearest spot); `slides`, a row for each: `slide`, `n_structures`, `share` (of spots),
        `global_I`, `global_pvalue`, `tile_size`, and how many patches were set aside for each reason;
        and `note`, if there is no distance to the tumour.
    """
    slides = Slides(adata, table_key, library_key)
    _check_options(method, rule, fdr, min_fold, tile_size)
    chosen = find_signature(slides.adata, signature)
    key = chosen.name if key_added is None else key_added
    check_new_key(key, region_key, *(name for name, held in slides.adata.uns.items() if is_derived(held)))
    is_tumour = _tumour(slides, region_key)
    expression = Expression(slides.adata, layer=layer, use_raw=use_raw, scale=scale)
    matched = chosen.match(expression.genes)
    scores, counts = _read(
        expression, slides.in_tissue, matched.up, chosen.lymphoid_markers(expression.genes), n_jobs
    )
    if not counts.signature.nnz and not chosen.is_lymphoid:
        raise CoverageError(f"No spot has a count of the signature {chosen.name!r}. Check its genes.")

    spots = pd.DataFrame({"score": scores, "x": slides.xy[:, 0], "y": slides.xy[:, 1]})
    spots["distance"] = distance_to(slides, is_tumour)
    codes, tables, summaries, n_before = np.full(len(spots), -1), [], [], 0
    for slide in slides:
        width = 0.0
        if method == "default":
            width = tile_width(slide) if tile_size is None else tile_size / slides.scale(slide)
        units = units_of(slides, slide, width)
        if method == "default":
            weights, pooled = layout_weights(units.xy, units.layout), counts.pooled(slide.rows, units.of_spot)
            is_member, set_aside = guarded_rule(pooled, weights, units.graph, rule, fdr, min_fold)
        else:
            weights, set_aside = slide_weights(slides, slide, "sccancer2"), {}
            is_member = published_rule(scores[slide.rows], weights, rule, fdr)
        own = spots.iloc[slide.rows]
        places, table = _describe(slides, slide, units, is_member, own)
        codes[slide.rows] = np.where(places < 0, -1, places + n_before)
        n_before += len(table)
        tables.append(table)
        overall = GlobalMoran(weights).of_values(own["score"].groupby(units.of_spot).mean().to_numpy())
        summaries.append(
            {
                "slide": slide.name,
                "n_structures": len(table),
                "share": np.sum(places >= 0) / slides.in_tissue[slide.rows].sum().clip(min=1),
            }
            | {"global_I": overall["I"], "global_pvalue": overall["pvalue"]}
            | {"tile_size": float(width * slides.scale(slide))}
            | {f"n_{reason.replace(' ', '_')}": count for reason, count in set_aside.items()}
        )

    table = pd.concat(tables, ignore_index=True)
    record = {"structures": table, "slides": pd.DataFrame(summaries), "unit": slides.unit}
    record |= given(genes=gene_names(expression)[matched.up], missing_genes=matched.missing)
    if region_key is not None and table["distance_to_tumour"].isna().any():
        record["note"] = note = (
            f"distance_to_tumour is NaN on slides where obs[{region_key!r}] marks no spot as 'malignant'. "
            "spatial.tl.malignant_regions writes that column."
        )
        logger.warning(note)
    params = {"signature": chosen.name, "method": method, "rule": rule, "fdr": fdr, "min_fold": min_fold}
    ids = pd.Categorical.from_codes(codes, pd.Index(table["structure"].tolist(), dtype=object))
    write_result(
        slides,
        "tl.structures",
        key,
        params | given(tile_size=tile_size, region_key=region_key),
        record | {"input": expression.provenance()},
        obs={key: codes >= 0, f"{key}_score": scores, f"{key}_id": ids},
    )


def _check_options(method: str, rule: str, fdr: float, min_fold: float, tile_size: float | None) -> None:
    check_fdr(fdr)
    if method not in ("default", "sccancer2") or rule not in ("fdr", "z"):
        raise InputError(
            f"method is 'default' or 'sccancer2', and rule 'fdr' or 'z'; got {method!r}, {rule!r}."
        )
    if not (isinstance(min_fold, Real) and 1 < min_fold < np.inf):
        raise InputError(f"min_fold must be above 1; got {min_fold!r}.")
    if tile_size is not None and not (isinstance(tile_size, Real) and 0 <= tile_size < np.inf):
        raise InputError(f"tile_size must be a width, 0 for no tiles, or None; got {tile_size!r}.")


def _tumour(slides: Slides, region_key: str | None) -> NDArray[np.bool_]:
    """The default column may be absent, or be SpatialData's, which names shapes. Another must be right."""
    if region_key is None or (region_key == "region" and region_key not in slides.adata.obs):
        return np.zeros(slides.adata.n_obs, dtype=bool)
    labels = obs_groups(slides.adata, region_key, "region_key")
    if region_key != "region" and not labels.categories.isin(REGIONS).any():
        raise InputError(
            f"obs[{region_key!r}] holds {list(labels.categories[:10])}. Label the tumour 'malignant'."
        )
    return np.asarray(labels == REGIONS[0])


def _read(
    expression: Expression,
    is_read: NDArray[np.bool_],
    genes: NDArray[np.int32],
    markers: NDArray[np.int32],
    n_jobs: int | None,
) -> tuple[Floats, Counts]:
    """Give each spot's score and molecules, from one pass. A spot that is not read is empty."""
    needed = np.union1d(genes, markers)
    target = targets(needed, expression.genes.n_genes)

    def read(block: Block) -> tuple[Floats, sparse.csr_array]:
        return restore_counts(block, expression).depths, block.keep_columns(target).to_csr(len(needed))

    expression.warn_if_scale_assumed()
    depths, parts = zip(*(part for _, part in expression.map_blocks(read, n_jobs=n_jobs)), strict=True)
    depth, matrix = (
        np.concatenate(depths) * is_read,
        sparse.csr_array(sparse.vstack(parts) * is_read[:, None]),
    )
    own = matrix[:, target[genes]]
    sums = (sparse.diags_array(TARGET_SUM / depth.clip(min=1)) @ own).log1p().sum(axis=1)
    counts = Counts(own, matrix[:, target[markers]], depth, expression.genes.n_genes)
    return np.where(depth > 0, sums / len(genes), np.nan), counts


def _describe(
    slides: Slides, slide: Slide, units: Units, is_member: NDArray[np.bool_], spots: pd.DataFrame
) -> tuple[NDArray[np.intp], pd.DataFrame]:
    """Give each spot's row in a table of the slide's structures, or -1, and that table, largest first."""
    pieces = pieces_of(units.graph, is_member)
    of_spot = pieces[units.of_spot]
    order = np.argsort(-np.bincount(of_spot[of_spot >= 0]), kind="stable")
    places = np.append(np.argsort(order), -1)[of_spot]
    groups = spots[places >= 0].groupby(places[places >= 0])
    sizes, means, numbers = groups.size().to_numpy(), groups.mean(), np.arange(1, len(order) + 1)
    # Bins have an area of their own. Cells have none, and cover their tiles.
    layout, n_covered = slide.layout, sizes
    if layout.grid is None:
        layout, n_covered = units.layout, np.bincount(pieces[is_member])[order]
    each = (layout.spacing * slides.scale(slide)) ** 2 * (np.sqrt(0.75) if layout.kind == "hexagonal" else 1)
    prefix = f"{slide.name}_" if len(slides) > 1 else ""
    return places, pd.DataFrame(
        {
            "slide": np.full(len(order), slide.name, dtype=object),
            "structure": np.array([f"{prefix}{number}" for number in numbers], dtype=object),
            "number": numbers,
            "n_spots": sizes,
            "area": n_covered * float(each),
            "mean_score": means["score"].to_numpy(),
            "x": means["x"].to_numpy(),
            "y": means["y"].to_numpy(),
            "distance_to_tumour": groups["distance"].min().to_numpy(),
        }
    )
