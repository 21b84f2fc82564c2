"""Put calls together: sort them, count each once for its donor, and account for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.compute import ordered_map

from .._genome import Genome
from .calls import FATES, Calls, Fate
from .consequences import CONSEQUENCES, NOTES, UNKNOWN
from .labels import Labels, constant, joined, labelled
from .slices import filled, over_slices, taken

INCLUDED = "included"


@dataclass(frozen=True, eq=False)
class Mutations:
    """A cohort's mutations, each once for each donor.

    `table` is sorted by `position`: the first changed base, or the base before an insertion, counted from 0
    with the chromosomes laid end to end. :meth:`to_frame` gives the usual coordinates. `donors` says who is
    included, and `ledger` what became of each input row.
    """

    genome: Genome
    table: pd.DataFrame
    donors: pd.DataFrame
    ledger: pd.DataFrame

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        n_donors = len(self.table["donor"].cat.categories)
        return f"Mutations: {len(self):,} in {n_donors:,} donors, on the {self.genome.name} genome"

    def to_frame(self) -> pd.DataFrame:
        """Give a row for each mutation, with `chrom` and a 1-based `position` as in a MAF."""
        position = self.table["position"].to_numpy()
        chrom = self.genome.chrom_at(position)
        frame = self.table.drop(columns="end").assign(position=position - self.genome.offsets[chrom] + 1)
        frame.insert(0, "chrom", pd.Series(pd.Categorical.from_codes(chrom, pd.Index(self.genome.chroms))))
        return frame


def _note(calls: Calls, name: str) -> Labels:
    if name in calls.notes:
        return calls.notes[name]
    if name == "consequence":
        return pd.Categorical.from_codes(np.full(len(calls.fate), UNKNOWN, np.int8), CONSEQUENCES)
    return constant("", len(calls.fate))


def merge(parts: Sequence[Calls]) -> Calls:
    if len(parts) == 1:
        return parts[0]
    firsts = np.cumsum([0, *(len(part.samples) for part in parts)], dtype=np.int32)
    notes = {
        name: joined([_note(part, name) for part in parts])
        for name in NOTES
        if any(name in part.notes for part in parts)
    }
    if "consequence" in notes:
        notes["consequence"] = notes["consequence"].reorder_categories(CONSEQUENCES)
    row = None
    if any(part.row is not None for part in parts):
        starts = np.cumsum([0, *(len(part.fate) for part in parts)])  # No part has more rows than calls.
        row = np.concatenate(
            [
                np.arange(a, b) if part.row is None else part.row + a
                for part, (a, b) in zip(parts, pairwise(starts), strict=True)
            ]
        )
    return Calls(
        np.concatenate([part.position for part in parts]),
        joined([part.change for part in parts]),
        np.concatenate([part.fate for part in parts]),
        np.concatenate([part.sample + first for part, first in zip(parts, firsts, strict=False)]),
        pd.concat([part.samples for part in parts], ignore_index=True),
        notes,
        row,
        {name for part in parts for name in part.cohort_columns},
    )


def _by_position(calls: Calls, threads: int) -> tuple[NDArray[np.integer], NDArray[np.int64]]:
    """Give the calls that still count, in order, and their positions. This overwrites `calls.position`."""
    keys, n_calls = calls.position, len(calls.fate)
    n_kept, row_bits = n_calls - int(np.count_nonzero(calls.fate)), n_calls.bit_length()
    if not n_calls or int(keys.max()).bit_length() + row_bits > 62:
        rows = np.flatnonzero(calls.fate == Fate.COUNTED)
        rows = rows[keys[rows].argsort()]
        return rows, keys[rows]
    if n_kept == n_calls and (keys[1:] >= keys[:-1]).all():
        return np.arange(n_calls, dtype=np.min_scalar_type(n_calls)), keys

    def pack(part: slice) -> None:  # Sorting values is several times faster than finding their order.
        keys[part] = keys[part] << row_bits | np.arange(part.start, part.stop)
        keys[part][calls.fate[part] != 0] = np.iinfo(np.int64).max

    over_slices(pack, n_calls, threads)
    keys.partition(n_calls // 2)
    list(ordered_map(np.ndarray.sort, np.split(keys, [n_calls // 2]), threads))
    rows = filled(lambda part: keys[part] & (1 << row_bits) - 1, n_kept, np.min_scalar_type(n_calls), threads)
    keys >>= row_bits
    return rows, keys[:n_kept]


def distinct(
    calls: Calls, donor: NDArray[np.integer], threads: int
) -> tuple[NDArray[np.integer], NDArray[np.int64]]:
    """As `_by_position`, but mark and drop repeats. The one with the worst consequence stays."""
    rows, position = _by_position(calls, threads)
    is_tied = np.zeros(len(rows), bool)
    np.equal(position[1:], position[:-1], out=is_tied[1:])
    is_tied[np.flatnonzero(is_tied) - 1] = True
    tied = np.flatnonzero(is_tied)
    calls_tied = rows[tied]
    identity = [position[tied], donor[calls.sample[calls_tied]], calls.change.codes[calls_tied]]
    # Blank notes sort first and so are put last. The result does not depend on the order of the input.
    signs = {"consequence": 1, "protein_change": -1, "gene": -1}
    merits = [
        sign * calls.notes[name].codes[calls_tied] for name, sign in signs.items() if name in calls.notes
    ]
    order = np.lexsort([*identity, *merits][::-1])
    rows[tied] = calls_tied[order]
    repeats = tied[1:][np.logical_and.reduce([np.diff(key[order]) == 0 for key in identity])]
    if not len(repeats):
        return rows, position
    calls.fate[rows[repeats]] = Fate.REPEATED
    is_first = np.ones(len(rows), bool)
    is_first[repeats] = False
    return rows[is_first], position[is_first]


def table_of(
    calls: Calls, rows: NDArray[np.integer], position: NDArray[np.int64], donor: Labels, threads: int
) -> pd.DataFrame:
    """`donor` has an entry for each sample."""

    def in_order(labels: Labels) -> Labels:
        return pd.Categorical.from_codes(
            taken(labels.codes, rows, threads), dtype=labels.dtype, validate=False
        )

    change = in_order(calls.change).codes
    ref, alt = ([text.split(">")[side] for text in calls.change.categories.tolist()] for side in (0, 1))
    is_snv = np.array(
        [len(old + new) == 2 and "-" not in old + new for old, new in zip(ref, alt, strict=True)], bool
    )
    length = np.array(list(map(len, ref)), np.int64)
    end = taken(length, change, threads)
    end += position
    donors = taken(donor.codes, taken(calls.sample, rows, threads), threads)
    columns: dict[str, Any] = {
        "position": position,
        "end": end,
        "donor": pd.Categorical.from_codes(donors, dtype=donor.dtype, validate=False),
        "is_snv": taken(is_snv, change, threads),
        "ref": labelled(change, ref, threads),
        "alt": labelled(change, alt, threads),
    }
    for name in NOTES:
        columns[name] = (
            in_order(calls.notes[name]) if name in calls.notes else _note(calls, name)[: len(rows)]
        )
    return pd.DataFrame(columns, copy=False)


def ledger_of(calls: Calls) -> pd.DataFrame:
    def tally(fates: NDArray[np.int8]) -> NDArray[np.int64]:
        left_out = np.bincount(fates[fates != 0], minlength=len(FATES))
        return np.r_[len(fates) - left_out.sum(), left_out[1 : len(FATES)]]

    n_rows = n_calls = tally(calls.fate)
    if calls.row is not None:
        by_row = np.full(len(calls.fate), len(FATES), np.int8)
        np.minimum.at(by_row, calls.row, calls.fate)
        n_rows = tally(by_row)
    ledger = pd.DataFrame({"fate": list(FATES.values()), "n_rows": n_rows, "n_calls": n_calls})
    return ledger[n_calls > 0].reset_index(drop=True)
