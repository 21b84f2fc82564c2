from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from oncoverse.core.errors import InputError
from oncoverse.core.expression import rna_of
from oncoverse.core.plotting import groups_to_draw, open_axes, require, with_sizes
from oncoverse.core.slots import members

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_IMAGE_ROWS = 400
_LEAST_SHARE = 0.035  # Of the height, for each group: room for its label.


def cnv_heatmap(
    adata: AnnData,
    groupby: str | None = None,
    *,
    limit: float | None = None,
    key: str = "cnv",
    ax: Axes | None = None,
) -> Axes:
    """Draw gains and losses along the chromosomes, with a band of cells for each group.

    Cells are ordered by score within a band, and neighbours are averaged where they outnumber the rows.
    Small groups are stretched. Cells without a score are not drawn.

    Parameters
    ----------
    adata
        The object that :func:`~oncoverse.malignant.tl.infer_cnv` annotated.
    groupby
        A column of `obs`. By default the copy-number call, with the clones apart if
        :func:`~oncoverse.malignant.tl.subclones` has been run.
    limit
        The change at which the colours end. By default the 99th percentile of the changes drawn.
    key
        The `key_added` given to `infer_cnv`.
    ax
        The Axes to draw on. By default, those of a new figure.
    """
    adata = rna_of(adata)
    require(adata, "obsm", f"X_{key}", "malignant.tl.infer_cnv")
    require(adata, "uns", key, "malignant.tl.infer_cnv")
    if limit is not None and not limit > 0:
        raise InputError(f"limit must be above 0; got {limit}.")
    groups = _default_groups(adata, key) if groupby is None else groups_to_draw(adata, groupby)
    scores = np.asarray(adata.obs.get(f"{key}_score", np.zeros(adata.n_obs)))
    cells = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
    if not len(cells):
        raise InputError(f"None of these cells has copy number. uns[{key!r}]['samples'] says why.")
    groups = groups[cells].remove_unused_categories()
    sizes = np.bincount(groups.codes)
    heights = np.ceil(_IMAGE_ROWS * np.maximum(sizes / sizes.sum(), _LEAST_SHARE)).astype(int)
    bands = zip(members(groups.codes, len(sizes)), heights, strict=True)
    averages = sparse.vstack([_averaging(cells[own], height, adata.n_obs) for own, height in bands])
    image = sparse.csr_matrix(averages @ adata.obsm[f"X_{key}"]).toarray()
    limit = limit or (float(np.quantile(np.abs(image[image != 0]), 0.99)) if image.any() else 1.0)

    ax = open_axes(ax, 12, 1 + 4.6 * heights.sum() / _IMAGE_ROWS)
    drawn = ax.imshow(
        image,
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        extent=(0, image.shape[1], len(image), 0),
    )
    starts = pd.Series(dict(adata.uns[key]["chr_pos"])).sort_values()  # Saving sorts the keys by name.
    columns, rows = np.r_[starts, image.shape[1]], np.r_[0, np.cumsum(heights)]
    ax.vlines(columns[1:-1], 0, len(image), color="0.5", linewidth=0.5)
    ax.hlines(rows[1:-1], 0, image.shape[1], color="black", linewidth=0.7)
    is_narrow = np.diff(columns) < 0.012 * image.shape[1]  # Their names go a line lower, clear of the others.
    names = [
        "\n" * int(low) + name.removeprefix("chr") for name, low in zip(starts.index, is_narrow, strict=True)
    ]
    ax.set_xticks((columns[1:] + columns[:-1]) / 2, names, fontsize=8)
    labels = with_sizes(groups.categories, sizes)
    ax.set_yticks((rows[1:] + rows[:-1]) / 2, labels, parse_math=False, fontsize=9)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(True)
    ax.set_xlabel("Chromosome")
    ax.figure.colorbar(drawn, ax=ax, label="Log expression against the reference", shrink=0.6, pad=0.01)
    return ax


def _default_groups(adata: AnnData, key: str) -> pd.Categorical:
    calls = groups_to_draw(adata, f"{key}_call" if f"{key}_call" in adata.obs else None)
    record = adata.uns.get("subclone", {})
    if (
        "subclone" not in adata.obs
        or record.get("params", {}).get("cnv_key") != key
        or "is_outdated" in record
    ):
        return calls
    clones = groups_to_draw(adata, "subclone")
    codes = np.where(
        adata.obs["subclone"].isna(), len(clones.categories) + calls.codes.astype(int), clones.codes
    )
    return pd.Categorical.from_codes(codes, clones.categories.append(calls.categories))


def _averaging(cells: np.ndarray, n_rows: int, n_cells: int) -> sparse.csr_matrix:
    """Share the cells among the rows, repeating cells if they are the fewer."""
    steps = np.arange(max(len(cells), n_rows))
    row, cell = steps * n_rows // len(steps), cells[steps * len(cells) // len(steps)]
    weights = (1 / np.bincount(row)[row]).astype(np.float32)
    return sparse.csr_matrix((weights, (row, cell)), shape=(n_rows, n_cells))
