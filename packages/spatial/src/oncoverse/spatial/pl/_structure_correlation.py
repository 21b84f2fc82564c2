from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._results import of_library, record_of
from .._spatialdata import table_of
from ._effects import chosen_keys, forest

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def structure_correlation(
    adata: Any,
    keys: str | Sequence[str] | None = None,
    *,
    key: str = "structure_correlation",
    library: str | None = None,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each phenotype's correlation with a structure's score; for several slides, pooled too.

    Parameters
    ----------
    adata, table_key, key
        What :func:`oncoverse.spatial.tl.structure_correlation` was run on, and its `key_added`.
    keys
        The phenotypes to draw. By default all.
    library, ax
        One slide to draw, and where.

    Returns
    -------
    The Axes.
    """
    record = record_of(table_of(adata, table_key), key, "tl.structure_correlation")
    each, name = (
        of_library(record["correlations"], library, record["slides"].slide),
        record["params"]["structure"],
    )
    each = each.assign(series=name, effect=each.r, ci_low=np.nan, ci_high=np.nan)
    pooled = record["pooled"].assign(series=name, effect=record["pooled"].r)
    return forest(ax, each, pooled, chosen_keys(each, keys), f"Pearson's r with the {name} score")
