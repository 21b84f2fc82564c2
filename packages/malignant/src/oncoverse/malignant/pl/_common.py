"""What the plots of `tl.classify`'s calls share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.expression import rna_of
from oncoverse.core.plotting import groups_to_draw

from .._calls import CALLS, COLOURS
from .._outcomes import classified_samples

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        return groups_to_draw(self.adata, groupby or self._sample_key)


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
