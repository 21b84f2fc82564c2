"""What the plots share. matplotlib is imported on first use, to keep importing the package quick."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.expression import rna_of
from oncoverse.core.slots import obs_groups

from .._calls import CALLS, COLOURS
from .._outcomes import classified_samples

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_GROUPS = 500


class Result:
    """What `tl.classify` left in an object."""

    def __init__(self, data: Any, key: str) -> None:
        self.adata = adata = rna_of(data)
        if key not in adata.obs or f"{key}_score" not in adata.obs:
            raise InputError(f"obs has no {key!r} and '{key}_score'. Run malignant.tl.classify first.")
        if adata.n_obs == 0:
            raise InputError("The object has no cells to draw. Check the subset that produced it.")
        self.record = adata.uns.get(key, {})  # Concatenating keeps obs and drops uns.
        self._sample_key = classified_samples(adata, key)
        self.codes = pd.Index(CALLS).get_indexer(pd.Index(adata.obs[key].astype(object)))
        self.scores: NDArray[np.float64] = adata.obs[f"{key}_score"].to_numpy(float)

    def groups(self, groupby: str | None) -> pd.Categorical:
        """Group by `groupby`, or else by the samples that `classify` was given."""
        groups = obs_groups(self.adata, groupby or self._sample_key, "groupby")
        if len(groups.categories) > MAX_GROUPS:
            raise InputError(
                f"There are {len(groups.categories):,} groups and the limit is {MAX_GROUPS}. "
                "Group by a column of categories, such as samples or clusters."
            )
        return groups


def open_axes(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(False)
    return ax


def label_rows(ax: Axes, labels: Iterable[str]) -> None:
    labels = list(labels)
    ax.set_yticks(range(len(labels)), labels, parse_math=False)  # A `$` in a user's label stays a `$`.
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)


def label_groups(ax: Axes, groups: pd.Categorical) -> None:
    sizes = np.bincount(groups.codes, minlength=len(groups.categories))
    label_rows(ax, (f"{name} ({size:,})" for name, size in zip(groups.categories, sizes, strict=True)))


def stack_shares(
    ax: Axes, groups: pd.Categorical, layers: Iterable[tuple[NDArray[np.bool_], str, str]]
) -> None:
    """Draw a bar a group, from layers that each have their cells, a colour and a label."""
    sizes = np.bincount(groups.codes)
    left = np.zeros(len(sizes))
    for cells, colour, label in layers:
        percent = 100 * np.bincount(groups.codes, cells) / sizes
        ax.barh(range(len(sizes)), percent, left=left, color=colour, label=label)
        left = left + percent
    label_groups(ax, groups)
    ax.set(xlim=(0, 100), xlabel="Cells (%)")


def add_legend(ax: Axes, labels: Iterable[str] = CALLS) -> None:
    from matplotlib.patches import Patch

    handles = [Patch(color=colour, label=label) for label, colour in zip(labels, COLOURS, strict=False)]
    ax.legend(
        handles=handles,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        borderaxespad=0,
        handlelength=1,
    )
