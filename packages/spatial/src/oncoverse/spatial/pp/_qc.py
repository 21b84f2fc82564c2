from __future__ import annotations

import logging
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.counts import ratio
from oncoverse.core.errors import InputError
from oncoverse.core.expression import Block, Expression, Scale, targets
from oncoverse.core.rowwise import product
from oncoverse.core.slots import check_new_key, given

from .._gene_families import MITOCHONDRIAL, RIBOSOMAL, each_family
from .._molecules import restore_counts
from .._results import write_result
from .._slides import Slide, Slides, pieces_of

logger = logging.getLogger("oncoverse")
Cut = float | Mapping[str, float] | None

PASS = "pass"
REASONS = ("off tissue", "small piece", "few counts", "few genes", "mitochondrial")
SPOT_COUNTS, SPOT_GENES, SPOT_PIECE = 500, 200, 4  # stCancer's.
CELL_COUNTS, CELL_GENES = 10, 5
SPOT_AREA = np.pi * 27.5**2  # Of Visium, in square microns.
USUAL_BIN = 8.0  # In microns.


def qc(
    adata: Any,
    *,
    min_counts: Cut = None,
    min_genes: Cut = None,
    min_piece: Cut = None,
    max_mito: Cut = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    scale: Scale | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    key_added: str = "qc",
    n_jobs: int | None = None,
) -> None:
    """Flag spots that are off the tissue, in small detached pieces, or shallow. Nothing is dropped.

    Each slide gets cuts that suit its platform; see :doc:`/spatial_first_look`. A cut that you give is one
    number, or a dict from slide to number.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a SpatialData. `obs["in_tissue"]` is used if it is there.
    min_counts, min_genes
        The fewest molecules and detected genes that pass: 500 and 200 for spots, as in stCancer; the same
        for each unit of area for bins; 10 and 5 for single cells and for panels.
    min_piece
        The fewest connected spots that pass: 4 for spots and bins, and 1 for single cells.
    max_mito
        The highest mitochondrial share that passes, from 0 to 1. By default there is no cut.
    layer, use_raw, scale
        The matrix to read and its scale; by default both are worked out. See :doc:`/input`.
    library_key, table_key
        The column of `obs` that names the slides, and the table of a SpatialData. See :doc:`/spatial_input`.
    key_added
        What the names of the results start with, in place of `qc`.
    n_jobs
        Threads. By default every core, up to eight.

    Returns
    -------
    Nothing. Writes:

    `obs["qc_pass"]`, `obs["qc_reason"]`
        Whether the spot passes; and `pass`, or the first that applies of `off tissue`, `small piece`,
        `few counts`, `few genes` and `mitochondrial`.
    `obs["qc_counts"]`, `obs["qc_genes"]`, `obs["qc_piece_size"]`
        Molecules, detected genes and the spots in the piece. Counts are recovered from normalised values;
        where they cannot be, they are NaN and their cut is not applied.
    `obs["qc_mito"]`, `obs["qc_ribo"]`
        The mitochondrial and ribosomal shares, from 0 to 1, or NaN if no such gene is measured.
    `uns["qc"]`
        `params`; `input`; `slides`, each slide's `platform`, cuts, `n_pass` and `n_uncounted`; `reasons`, for
        each slide and reason, the spots that are given it (`n_spots`) and that it applies to (`n_failing`).
    """
    slides = Slides(adata, table_key, library_key)
    check_new_key(key_added)
    chosen = {"min_counts": min_counts, "min_genes": min_genes, "min_piece": min_piece, "max_mito": max_mito}
    chosen_by_slide = {name: _by_slide(name, cut, slides) for name, cut in chosen.items()}
    expression = Expression(slides.adata, layer=layer, use_raw=use_raw, scale=scale)
    expression.warn_if_scale_assumed()
    measures = _measure(expression, n_jobs)
    if max_mito is not None and np.isnan(measures["mito"]).all():
        raise InputError("max_mito was given, but no mitochondrial gene is measured. Leave it out.")
    in_tissue, slide_of = slides.in_tissue, slides.libraries.codes
    pieces = pieces_of(slides.graph, in_tissue)
    measures["piece_size"] = np.where(in_tissue, np.bincount(pieces + 1)[pieces + 1], 0)

    usual = [_usual_cuts(one, measures["genes"]) for one in slides]
    table = {name: np.array([one[name] for one in usual]) for name in usual[0]}
    table |= {name: np.where(np.isnan(own), table[name], own) for name, own in chosen_by_slide.items()}
    failures = [
        ~in_tissue,
        in_tissue & (measures["piece_size"] < table["min_piece"][slide_of]),
        measures["counts"] < table["min_counts"][slide_of],
        measures["genes"] < table["min_genes"][slide_of],
        measures["mito"] > table["max_mito"][slide_of],
    ]
    reason = np.select(failures, list(range(1, len(REASONS) + 1)), 0)

    def count(is_counted: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(slide_of[is_counted], minlength=len(slides))

    table |= {"n_pass": count(reason == 0), "n_uncounted": count(np.isnan(measures["counts"]))}
    if table["n_uncounted"].any():
        logger.warning(
            "The counts of %d spots cannot be recovered, so min_counts does not apply to them. "
            "Name the raw counts with layer.",
            table["n_uncounted"].sum(),
        )
    reasons = pd.DataFrame(
        {
            "slide": np.repeat(table["slide"], len(REASONS)),
            "reason": np.tile(REASONS, len(slides)),
            "n_spots": np.ravel([count(reason == code + 1) for code in range(len(REASONS))], "F"),
            "n_failing": np.ravel([count(failing) for failing in failures], "F"),
        }
    )
    columns = {"pass": reason == 0, "reason": pd.Categorical.from_codes(reason, pd.Index([PASS, *REASONS]))}
    write_result(
        slides,
        "pp.qc",
        key_added,
        given(**{name: "by slide" if isinstance(cut, Mapping) else cut for name, cut in chosen.items()}),
        {"input": expression.provenance(), "slides": pd.DataFrame(table), "reasons": reasons},
        obs={f"{key_added}_{name}": values for name, values in (columns | measures).items()},
    )


def _by_slide(name: str, cut: Cut, slides: Slides) -> NDArray[np.float64]:
    """Give the user's cut for each slide, or NaN."""
    names = [slide.name for slide in slides]
    cuts = (
        {str(key): one for key, one in cut.items()} if isinstance(cut, Mapping) else dict.fromkeys(names, cut)
    )
    if unknown := [key for key in cuts if key not in names]:
        raise InputError(f"{name} names the slides {unknown}, but the slides are {names[:30]}.")
    most, wanted = (1, "a share from 0 to 1") if name == "max_mito" else (np.inf, "a number, 0 or more")
    for one in cuts.values():
        if one is not None and not (isinstance(one, Real) and 0 <= float(one) <= most):
            raise InputError(f"{name} must be {wanted}; got {one!r}.")
    return np.array([cuts.get(key) for key in names], dtype=float)


def _measure(expression: Expression, n_jobs: int | None) -> dict[str, NDArray[Any]]:
    families = each_family(expression, MITOCHONDRIAL, RIBOSOMAL)
    genes = np.flatnonzero(families.any(axis=1))
    target, weights = targets(genes, len(families)), families[genes].astype(np.float32)

    def measure(block: Block) -> list[NDArray[Any]]:
        depths, is_exact = restore_counts(block, expression)
        shares = ratio(product(block.keep_columns(target), weights), np.outer(depths, weights.any(axis=0)))
        return [np.where(is_exact, depths, np.nan), np.diff(block.indptr), *shares.T]

    parts = zip(*(found for _, found in expression.map_blocks(measure, n_jobs=n_jobs)), strict=True)
    return dict(zip(("counts", "genes", "mito", "ribo"), map(np.concatenate, parts), strict=True))


def _usual_cuts(slide: Slide, detected: NDArray[np.intp]) -> dict[str, Any]:
    platform = slide.resolution(is_shallow=bool(np.median(detected[slide.rows]) < SPOT_GENES))
    spacing = slide.layout.spacing * slide.microns_per_unit if slide.microns_per_unit else USUAL_BIN
    area = 1.0 if platform == "spots" else min(spacing**2 / SPOT_AREA, 1.0)
    cuts = np.maximum(np.round([SPOT_COUNTS * area, SPOT_GENES * area]), 1)
    if platform == "cells":
        cuts = np.array([CELL_COUNTS, CELL_GENES], dtype=float)
    elif slide.is_panel:
        cuts = np.minimum(cuts, [CELL_COUNTS, CELL_GENES])
    return {
        "slide": slide.name,
        "platform": platform,
        "min_counts": cuts[0],
        "min_genes": cuts[1],
        "min_piece": 1 if platform == "cells" else SPOT_PIECE,
        "max_mito": np.nan,
        "n_spots": len(slide.rows),
    }
