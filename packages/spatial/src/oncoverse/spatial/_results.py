"""Write a tool's results, keeping whatever of the user's is in the way."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.slots import keep_previous

from ._slides import Slides, check_library
from ._spatialdata import LINK

if TYPE_CHECKING:
    from anndata import AnnData


def record_of(adata: Any, key: str, tool: str) -> dict[str, Any]:
    """Fetch what `tool`, such as "tl.structures", wrote under `key`."""
    record = adata.uns.get(key)
    if isinstance(record, Mapping) and "slots" not in record:  # Another package's tool has the same key.
        record = adata.uns.get(f"{key}_previous")
    if not _is_by(record, tool):
        raise InputError(
            f"uns[{key!r}] has no result of spatial.{tool}. Run it first, or give its key_added."
        )
    return record


def of_library(table: pd.DataFrame, library: str | None, slides: Iterable[str]) -> pd.DataFrame:
    """Keep one slide's rows of a result, if one is named."""
    check_library(library, slides)
    return table if library is None else table[table.slide == str(library)]


def _is_by(record: object, tool: str) -> bool:
    return isinstance(record, Mapping) and record.get("tool") == tool


def _marks(adata: AnnData, columns: Collection[str]) -> dict[str, NDArray[np.uint32]]:
    """Hash each spot's name with its value, so that a column is known again in any subset, order or file."""
    if not columns:
        return {}
    spots = pd.util.hash_array(adata.obs_names.to_numpy(object), categorize=False)
    marks = {}
    for name in columns:
        column = held if isinstance(held := adata.obs[name], pd.Series) else held.to_series()
        marks[name] = (spots + pd.util.hash_pandas_object(column, index=False).to_numpy()).astype(np.uint32)
    return marks


def write_result(
    slides: Slides,
    tool: str,
    key: str,
    params: Mapping[str, Any],
    record: Mapping[str, Any] | None = None,
    *,
    obs: Mapping[str, Any] | None = None,
    obsm: Mapping[str, Any] | None = None,
    varm: Mapping[str, Any] | None = None,
    uns: Mapping[str, Any] | None = None,
) -> None:
    """Write `uns[key]`, with `params` and `record`, and the other slots. Call it once the work has succeeded.

    What the same tool wrote under this key before is replaced or removed. Anything else gets a new name.
    """
    adata = slides.adata
    new = {"obs": obs or {}, "obsm": obsm or {}, "varm": varm or {}, "uns": uns or {}}
    link = adata.uns.get(LINK, {})
    if slides.library_key in new["obs"] and slides.library_key != link.get("region_key"):
        raise InputError(
            f"The result would overwrite obs[{slides.library_key!r}], the slides. Change key_added."
        )
    if "spatial" in (key, *new["uns"]):
        raise InputError("key_added='spatial' would overwrite the coordinates or images. Choose another.")
    ours = _own_slots(adata, adata.uns[key]) if _is_by(adata.uns.get(key), tool) else None
    if key in adata.uns and ours is None:
        keep_previous(adata.uns, key, "uns")
    ignores_case = bool(link) or slides.sdata is not None  # SpatialData cannot save "TLS" beside "tls".
    for slot_name, values in new.items():
        for name, value in values.items():
            for old in list(getattr(adata, slot_name)):
                is_in_the_way = old == name or (ignores_case and str(old).lower() == name.lower())
                if is_in_the_way and f"{slot_name}/{old}" not in (ours or ()):
                    _step_aside(slides, slot_name, old, is_renamed=old != name)
            getattr(adata, slot_name)[name] = value
    written = [f"{slot_name}/{name}" for slot_name, values in new.items() for name in values]
    for slot_name, name in (stale.split("/", 1) for stale in (ours or set()).difference(written)):
        if name in getattr(adata, slot_name):
            del getattr(adata, slot_name)[name]
    about = {"tool": tool, "slots": np.array(written, dtype=object), "n_spots": adata.n_obs}
    about["marks"] = _marks(adata, new["obs"])
    adata.uns[key] = about | {"params": {**params, **slides.params()}} | dict(record or {})


def _own_slots(adata: AnnData, record: Mapping[str, Any]) -> set[str]:
    """List what an earlier run wrote, less the columns that the user has since changed or tied to shapes."""
    link = adata.uns.get(LINK, {})
    marks, slots = record.get("marks", {}), set(record["slots"])
    now = _marks(adata, [name for name in marks if name in adata.obs])
    unchanged = {name for name in now if np.isin(now[name], marks[name]).all()}
    unchanged -= {link.get("region_key"), link.get("instance_key")}
    return {slot for slot in slots if not slot.startswith("obs/") or slot.removeprefix("obs/") in unchanged}


def _step_aside(slides: Slides, slot_name: str, name: str, *, is_renamed: bool) -> None:
    adata, slot = slides.adata, getattr(slides.adata, slot_name)
    kept = keep_previous(slot, name, slot_name)
    if is_renamed:
        del slot[name]
    if slot_name != "obs":
        return
    # SpatialData's readers call the column that ties a table to its shapes "region". The tie follows it.
    link = adata.uns.get(LINK, {})
    if moved := {role: kept for role in ("region_key", "instance_key") if link.get(role) == name}:
        adata.uns[LINK] = {**link, **moved}
    if slides.library_key == name:
        slides.library_key = kept
