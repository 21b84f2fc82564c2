from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.plotting import label_columns, label_rows, open_axes, stored

from ._common import FONT_SIZE, NO_VALUE, add_colour_bar, of_map, write_in_cells

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_WITH_NUMBERS = 20


def similarity(
    adata: AnnData,
    lineage: str | None = None,
    *,
    show: Literal["jaccard", "variance"] = "jaccard",
    key: str = "similarity",
    ax: Axes | None = None,
) -> Axes:
    """Draw the similarity of labels as a heatmap, under their dendrogram.

    Parameters
    ----------
    adata
        An object that :func:`~oncoverse.subtype.tl.similarity` has run on.
    lineage
        Which map to draw. By default that with the most cells.
    show
        `"jaccard"`, the mean over data sets, or its `"variance"`.
    key
        The tool's `key_added`.
    ax
        Where to draw. By default a new figure.

    Returns
    -------
    The Axes of the heatmap. Rows give each label's reference. Grey marks a pair that has no value.
    """
    from matplotlib import colormaps

    if show not in ("jaccard", "variance"):
        raise InputError(f"show={show!r} is not known. Use 'jaccard' or 'variance'.")
    tables = of_map(stored(adata, key, "pairs", "subtype.tl.similarity"), lineage)
    labels, pairs = tables["labels"], tables["pairs"]
    if pairs[show].isna().all():
        raise InputError(
            f"No pair has a {show}. A variance needs several data sets: give tl.similarity a dataset_key."
        )
    index, n_labels = pd.MultiIndex.from_frame(labels[["reference", "label"]]), len(labels)
    rows, columns = (
        index.get_indexer(pd.MultiIndex.from_frame(pairs[[f"{side}reference", f"{side}label"]]))
        for side in ("", "other_")
    )
    values = np.eye(n_labels) * (show == "jaccard")
    values[rows, columns] = pairs[show]

    side = np.clip(0.36 * n_labels, 2.5, max(7.2, 0.125 * n_labels))
    size = min(FONT_SIZE, 0.75 * 72 * side / n_labels)
    names = [f"{label} · {reference}" for reference, label in index]
    margins = 0.0075 * size * np.array([max(map(len, names)), max(map(len, labels.label))])
    ax = open_axes(ax, side + margins[0] + 1.1, 1.14 * side + margins[1] + 0.6)
    ramp, top = (
        colormaps["Blues"].with_extremes(bad=NO_VALUE),
        1 if show == "jaccard" else np.nanmax(values) or 1,
    )
    image = ax.imshow(values, cmap=ramp, vmin=0, vmax=top, aspect="auto", interpolation="nearest")
    label_rows(ax, names, fontsize=size)
    label_columns(ax, labels.label, rotation=90, fontsize=size)
    ax.set_ylim(n_labels - 0.5, -0.5)
    ax.spines[:].set_visible(False)
    if n_labels <= _MAX_WITH_NUMBERS:
        digits = 2 if show == "jaccard" else 3
        write_in_cells(
            ax, image, values, (f"{v:.{digits}f}" if v > 0.5 / 10**digits else "" for v in values.flat), 7
        )
    above = ax.inset_axes((0, 1.005, 1, 0.14))
    _draw_tree(above, tables["tree"])
    title = f"{labels.lineage.iloc[0]} ({tables['maps'].n_cells.iloc[0]:,} cells)"
    above.set_title(title, fontsize="medium", parse_math=False)
    add_colour_bar(ax, image, "Jaccard index" if show == "jaccard" else "Variance over data sets")
    return ax


def _draw_tree(ax: Axes, tree: pd.DataFrame) -> None:
    from matplotlib.collections import LineCollection

    nodes, links = [(float(leaf), 0.0) for leaf in range(len(tree) + 1)], []
    for left, right, height in tree[["left", "right", "height"]].to_numpy():
        first, second = nodes[int(left)], nodes[int(right)]
        links.append([first, (first[0], height), (second[0], height), second])
        nodes.append(((first[0] + second[0]) / 2, height))
    ax.add_collection(LineCollection(links, color="0.2", linewidth=0.8, clip_on=False))
    ax.set(xlim=(-0.5, len(tree) + 0.5), ylim=(0, tree.height.max() or 1))
    ax.set_axis_off()
