"""Find the column that names the slides, where the user has not. Read as one, they give wrong results."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from oncoverse.core.slots import MAX_GROUPS, as_groups

from ._spatialdata import LINK

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger("oncoverse")
_STEMS = "library slide section slice sample dataset batch origident patient donor"
_SLIDE_NAMES = {stem + ending for stem in _STEMS.split() for ending in ("", "id", "name", "key")}
_FEWEST_SPOTS = 10  # A slide, on average. Smaller groups are something else.
_MOST_SEARCHED_SPOTS = 200_000


def mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def described_slides(adata: AnnData) -> list[str]:
    return [name for name, entry in mapping(adata.uns.get("spatial")).items() if isinstance(entry, Mapping)]


def find_library_key(adata: AnnData, are_grids: Callable[[str | None], bool]) -> str | None:
    """`are_grids` says whether a column, or None, splits the spots into full grids."""
    for record in map(mapping, adata.uns.values()):
        if "slots" in record and (used := mapping(record.get("params")).get("library_key")) in adata.obs:
            return used
    labels = [name for name, dtype in adata.obs.dtypes.items() if dtype.kind in "OT"]
    named = [adata.uns[LINK]["region_key"]] if LINK in adata.uns else []
    named += [name for name in adata.obs if "".join(filter(str.isalpha, str(name).lower())) in _SLIDE_NAMES]
    if len(described := set(described_slides(adata))) > 1:
        for name in [*named, *labels]:
            if set(as_groups(adata.obs[name]).categories) <= described:
                return name
    # Sections are finer than patients.
    found = max(sizes := _sizes(adata, named), key=sizes.__getitem__, default=None)
    # Grids that lie on top of each other look scattered, until they are told apart.
    if labels and adata.n_obs <= _MOST_SEARCHED_SPOTS and not are_grids(found):
        sizes = _sizes(adata, labels)
        found = next(filter(are_grids, sorted(sizes, key=sizes.__getitem__)), found)
    if found is not None:
        logger.warning("Reading obs[%r] as the slides. Pass library_key to choose another column.", found)
    return found


def _sizes(adata: AnnData, names: list[str]) -> dict[str, int]:
    """Count the groups of each column that could be slides."""
    sizes = {name: len(as_groups(adata.obs[name]).categories) for name in names}
    return {name: n for name, n in sizes.items() if 1 < n <= min(MAX_GROUPS, adata.n_obs / _FEWEST_SPOTS)}
