"""Find each sample's row in a clinical table, however the two spell their ids."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError

from .._input.cells import column_of, shown, squeezed
from .._input.samples import ID_NAMES, barcode_of, is_numbered, names_in, preference, public_id, sample_names


def _folded(name: str) -> str:
    """Undo what R's make.names and spreadsheets do to a name."""
    name = re.sub(r"^X(?=[\d._])", "", re.sub(r"[\W_]", ".", name.upper()))
    return name.lstrip("0") or name[:1] if name.isdigit() else name


# From the strictest. A barcode's sample outranks its patient.
_KEYS: tuple[Callable[[str], Any], ...] = (str, _folded, barcode_of, public_id)


def match(samples: list[str], ids: list[str], is_usable: NDArray[np.bool_] | None = None) -> NDArray[np.intp]:
    """Give each sample's position among `ids`, or -1. Usable rows and primary tumours win a tie."""
    order = list(range(len(ids)))
    if len(set(ids)) < len(ids) or any(map(public_id, ids)):
        order.sort(key=lambda row: (is_usable is not None and not is_usable[row], preference(ids[row])))
    rows = np.full(len(samples), -1)
    for key in _KEYS:
        if len(left := np.flatnonzero(rows < 0)):
            keys = list(map(key, ids))
            found = {keys[row]: row for row in reversed(order) if keys[row]}
            if key is _folded:  # Ids that differ only in case or punctuation are different samples.
                taken = {ids[row] for row in rows[rows >= 0]}
                n_ids = Counter(dict(zip(ids, keys, strict=True)).values())
                found = {one: row for one, row in found.items() if ids[row] not in taken and n_ids[one] == 1}
            rows[left] = [found.get(key(samples[at]), -1) for at in left]
    return rows


def _candidates(table: pd.DataFrame) -> dict[str, list[str]]:
    """The columns that could hold ids. Measurements would match numbered samples by chance."""
    return {
        str(name): names_in(column)
        for name, column in table.items()
        if (column.dtype.kind in "OTU" or squeezed(name) in ID_NAMES or squeezed(name).endswith("id"))
        and column.nunique() > len(column) / 10
    }


def default_ids(table: pd.DataFrame, id_key: str | None) -> tuple[str, list[str]]:
    if id_key is None or (id_key == table.index.name and id_key not in table.columns):
        return str(table.index.name or "(index)"), sample_names(table)
    return id_key, names_in(column_of(table, id_key, "id_key"))


def find_ids(table: pd.DataFrame, samples: list[str], id_key: str | None) -> tuple[str, list[str]]:
    """Give the name and the values of the column that names these samples."""
    options = dict([default_ids(table, id_key)] if id_key is not None or not is_numbered(table.index) else [])
    matches = {name: match(samples, ids) for name, ids in options.items()}
    if id_key is None and not any((rows >= 0).mean() > 0.5 for rows in matches.values()):
        options |= _candidates(table)
        matches = {name: match(samples, ids) for name, ids in options.items()}
    counts = {name: len(set(rows.tolist()) - {-1}) for name, rows in matches.items()}
    best = [name for name, count in counts.items() if 0 < count == max(counts.values())]
    if not best:
        theirs = f"has {shown(next(iter(options.values())), 3)}" if options else "has no column of ids"
        raise InputError(
            f"No sample is in both tables: the expression has {shown(samples, 3)}, and the clinical table "
            f"{theirs}. Name the clinical column that holds the samples' names with id_key=, or add one."
        )
    differ = (((matches[name] != matches[best[0]]) & (matches[name] >= 0)).any() for name in best)
    if any(differ) and not any(map(barcode_of, samples)):
        raise InputError(f"The samples' names are in {shown(best)}, on different rows. Choose with id_key=.")
    if samples == list(map(str, range(len(samples)))) and "0" not in options[best[0]]:
        raise InputError("The samples of the expression are only numbered from 0. Give them their names.")
    return best[0], options[best[0]]
