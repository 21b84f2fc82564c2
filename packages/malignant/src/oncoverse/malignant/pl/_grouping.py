"""Find a tool's result and group its cells, for the plots that do not need `classify`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.slots import obs_groups

from ._common import MAX_GROUPS

if TYPE_CHECKING:
    from anndata import AnnData


def require(adata: AnnData, slot: Literal["obs", "obsm", "uns"], key: str, tool: str) -> None:
    if key not in getattr(adata, slot):
        raise InputError(
            f"{slot} has no {key!r}. Run malignant.tl.{tool} first, or give its key_added as key."
        )


def groups_to_draw(adata: AnnData, groupby: str | None) -> pd.Categorical:
    groups = obs_groups(adata, groupby, "groupby")
    if not adata.n_obs or len(groups.categories) > MAX_GROUPS:
        raise InputError(
            f"Cannot draw {adata.n_obs:,} cells in {len(groups.categories):,} groups. Check the subset, and "
            f"group by a column of up to {MAX_GROUPS} categories, such as samples or clusters."
        )
    return groups
