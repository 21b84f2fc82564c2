from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.options import is_positive
from oncoverse.core.reading import DAMAGED, open_bytes, read_json

from ._spaceranger_files import Run, find_runs
from ._spaceranger_tables import ARRAY, AS_WRITTEN, X, Y, read_counts, read_positions

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
Folder = str | os.PathLike[str]
_POSITIONS = ("tissue_positions.parquet", "tissue_positions.csv", "tissue_positions_list.csv")


def read_spaceranger(
    path: Folder | Sequence[Folder] | Mapping[str, Folder],
    *,
    bin_size: int | None = None,
    images: bool = True,
) -> AnnData:
    """Read the output of Space Ranger, for Visium or Visium HD. Only counts and positions are needed.

    Barcodes that are off the tissue or have no position are dropped and counted, as are features that are not
    genes. Several slides keep the genes that they all have.

    Parameters
    ----------
    path
        The `outs` folder, its parent or the count matrix; or a folder of files as GEO names them, with a
        prefix for each sample. A list gives several slides, and a dict also names them.
    bin_size
        For Visium HD, the width of a bin in microns: by default 8.
    images
        Whether to load the tissue images that are there.

    Returns
    -------
    Counts, laid out as scanpy and squidpy expect:

    `obs`
        `in_tissue`, `array_row`, `array_col` and `library_id`. With several slides, names end in the slide's.
    `obsm["spatial"]`
        x and y, in pixels of the full-resolution image.
    `uns["spatial"][library_id]`
        `images`, `scalefactors` and `metadata`, where `n_off_tissue`, `n_without_position` and
        `n_other_features` count what was dropped.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else path
    sources = paths.items() if isinstance(paths, Mapping) else [(None, one) for one in paths]
    runs = [(name, run) for name, one in sources for run in find_runs(Path(one).expanduser(), bin_size)]
    if not runs:
        raise InputError("The list of folders is empty. Give at least one.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")  # They are made so below.
        parts, entries = zip(*(_read_run(run, images) for _, run in runs), strict=True)
    names = _names(runs, [entry["metadata"].pop("library_ids", None) for entry in entries])
    adata = parts[0] if len(parts) == 1 else _joined(dict(zip(names, parts, strict=True)))
    adata.var_names_make_unique()
    adata.obs["library_id"] = pd.Categorical(np.repeat(names, [part.n_obs for part in parts]), names)
    adata.uns["spatial"] = dict(zip(names, entries, strict=True))
    return adata


def _names(runs: list[tuple[Any, Run]], stated: list[str | None]) -> list[str]:
    """Name slides as the user does, else as Space Ranger did, else by their prefix or folder."""
    for own in (stated, [None] * len(runs)):
        names = [
            str((in_file or run.name) if name is None else name).replace("/", "_")
            for (name, run), in_file in zip(runs, own, strict=True)
        ]
        if len(set(names)) == len(names):
            return names
    raise InputError(f"Slides would share a name: {names}. Give a dict from names to one slide each.")


def _read_run(run: Run, images: bool) -> tuple[AnnData, dict[str, Any]]:
    if (file := run.file(*_POSITIONS)) is None:
        raise InputError(
            f"There are no positions for {run.matrix}. Put one of {[run.prefix + one for one in _POSITIONS]} "
            "beside it, or in a folder named spatial."
        )
    positions, pictures = read_positions(file), _read_pictures(run, images)
    adata, about = read_counts(run.matrix)
    positions = positions.reindex(adata.obs_names)
    is_lost = positions.isna().any(axis=1).to_numpy()
    is_off = (positions["in_tissue"] == 0).to_numpy() & ~is_lost
    _check_match(run, file, adata.obs_names, is_lost, is_off)
    is_kept, is_gene = ~is_lost & ~is_off, np.asarray(adata.var.get("feature_types") == "Gene Expression")
    if not is_gene.any():
        raise InputError(f"{run.matrix} has no features of the type 'Gene Expression'. {AS_WRITTEN}")
    dropped = {}
    for key, is_dropped, what in (
        ("n_off_tissue", is_off, "barcodes that are off the tissue"),
        ("n_without_position", is_lost, f"barcodes that have no position in {file.name}"),
        ("n_other_features", ~is_gene, "features that are not genes"),
    ):
        dropped[key] = int(is_dropped.sum())
        if dropped[key]:
            logger.warning("%s: dropped %d %s, of %d.", run.name, dropped[key], what, len(is_dropped))
    if any(dropped.values()):
        adata, positions = adata[is_kept, is_gene].copy(), positions[is_kept]
    adata.obs[ARRAY] = positions[ARRAY].to_numpy(dtype=np.int64)
    adata.obsm["spatial"] = np.ascontiguousarray(positions[[X, Y]].to_numpy()).copy()
    return adata, pictures | {"metadata": about | dropped}


def _check_match(run: Run, file: Path, barcodes: pd.Index, is_lost: Any, is_off: Any) -> None:
    if is_lost.mean() > 0.5:
        problem = f"{is_lost.sum():,} have no position, such as {barcodes[is_lost][0]!r}"
    # A filtered matrix holds just the barcodes on the tissue.
    elif (is_lost | is_off).all() or ("filtered_" in run.matrix.name and is_off.mean() > 0.01):
        problem = f"{is_off.sum():,} are marked as off the tissue"
    else:
        return
    raise InputError(
        f"{file} does not fit {run.matrix}: of its {len(barcodes):,} barcodes, {problem}. "
        "Check that both files come from one run."
    )


def _read_pictures(run: Run, images: bool) -> dict[str, Any]:
    from PIL import Image

    file = run.file("scalefactors_json.json")
    factors = {} if file is None else read_json(file, AS_WRITTEN)
    if not isinstance(factors, dict) or not all(map(is_positive, filter(None, factors.values()))):
        raise InputError(f"{file} must give a positive number for each scale factor. {AS_WRITTEN}")
    factors, found = {name: value for name, value in factors.items() if value}, {}
    for key in ("hires", "lowres") if images else ():
        if (file := run.image(f"tissue_{key}_image.png")) is None:
            continue
        if f"tissue_{key}_scalef" not in factors:
            logger.warning("Left out %s, since no scalefactors_json.json gives its scale.", file)
            continue
        try:
            with open_bytes(file) as stream:
                found[key] = np.array(Image.open(stream).convert("RGB"))
        except DAMAGED as error:
            raise InputError(f"{file} is damaged: {error}. Replace it, or pass images=False.") from error
    return {"images": found, "scalefactors": factors}


def _joined(parts: dict[str, AnnData]) -> AnnData:
    """Match genes by id, since symbols change between references. An unmeasured gene is not a zero."""
    import anndata

    symbols = next(iter(parts.values())).var["gene_ids"].copy()
    for part in parts.values():
        part.var_names = anndata.utils.make_index_unique(pd.Index(part.var["gene_ids"].to_list()))
    symbols = pd.Series(symbols.index, next(iter(parts.values())).var_names)
    adata = anndata.concat(parts, index_unique="-", merge="first")
    sizes = {name: part.n_vars for name, part in parts.items()}
    if not adata.n_vars:
        raise InputError(
            f"The slides {list(parts)} share no gene id. Are they of one species? Read each alone."
        )
    if adata.n_vars < max(sizes.values()):
        logger.warning("Kept the %d genes that all slides measure. They have %s.", adata.n_vars, sizes)
    adata.var_names = symbols[adata.var_names].to_list()
    return adata
