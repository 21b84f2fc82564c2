"""Read each patient's time and status, and account for the rows that cannot be used."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError

from .._data import Patients
from .._outcome import DAYS_IN, Floats, Outcome
from .cells import column_of, is_missing, numbers
from .endpoints import Role, likely_columns, unit_named
from .samples import Reasons, drop, drop_normals, drop_repeats, sample_names
from .status import read_status

logger = logging.getLogger("oncoverse")
LONGEST_IN_MONTHS = 600  # Fifty years. A longer follow-up without a unit is in days.
LIFETIME = 120 * DAYS_IN["years"]


def tally(reasons: Iterable[str]) -> str:
    return ", ".join(f"{reason} ({n:,})" for reason, n in Counter(filter(None, reasons)).most_common())


def _column(table: pd.DataFrame, key: str, role: Role) -> pd.Series:
    is_there = not pd.api.types.is_hashable(key) or key in table.columns
    return column_of(table, key, f"{role}_key", [] if is_there else likely_columns(table, role))


def _unit_given(time_unit: object) -> str:
    word = str(time_unit).strip().lower()
    if unit := unit_named(word) or next((unit for unit in DAYS_IN if unit[0] == word), None):
        return unit
    raise InputError(f"time_unit={time_unit!r} is not known. Use one of {list(DAYS_IN)}.")


def read_time(column: pd.Series, time_unit: str | None, record: Any = None) -> tuple[Floats, str | None]:
    """Give the times, in days if their unit can be told, and that unit. `record` is `uns["cohort"]`."""
    name = str(column.name)
    if column.dtype.kind == "m":
        return column.to_numpy() / np.timedelta64(1, "D"), "days"
    if column.dtype.kind in "Mb":
        held = "dates" if column.dtype.kind == "M" else "True and False"
        raise InputError(f"{name!r} holds {held}. Give as time_key the time from diagnosis to the last news.")
    time = numbers(column)
    usable = time[np.isfinite(time) & (time > 0)]
    longest = usable.max(initial=0)
    unit = unit_named(name) if time_unit is None else _unit_given(time_unit)
    if unit and unit != "days" and longest * DAYS_IN[unit] > LIFETIME:
        doubt = f"{name!r} reaches {longest:,.0f}, which in {unit} is longer than a life."
        if time_unit is None:
            raise InputError(f"{doubt} Correct the column, or say its unit, as in time_unit='days'.")
        logger.warning("%s Check time_unit.", doubt)
    # Times that fall well short of those on record may have been converted since.
    recorded = record.get("longest_time", np.inf) if isinstance(record, Mapping) else np.inf
    is_recorded = name == "time" and longest > recorded / 6
    if unit is None and (is_recorded or longest > LONGEST_IN_MONTHS):
        unit = "days"
    return time * DAYS_IN[unit or "days"], unit


@dataclass(frozen=True)
class FollowUp:
    """Every row of a table. Steps that drop rows write to `reasons`."""

    table: pd.DataFrame
    names: list[str]
    time: Floats
    status: Floats
    unit: str | None
    reasons: Reasons

    @classmethod
    def read(
        cls,
        table: pd.DataFrame,
        time_key: str,
        event_key: str,
        time_unit: str | None,
        event_value: Any,
        record: Any = None,
    ) -> FollowUp:
        times, statuses = _column(table, time_key, "time"), _column(table, event_key, "event")
        if time_key == event_key:
            raise InputError(f"time_key and event_key are both {time_key!r}. Name two columns.")
        status = read_status(statuses, event_value)
        time, unit = read_time(times, time_unit, record)
        return cls.of(table, sample_names(table), time, status, unit)

    @classmethod
    def of(
        cls, table: pd.DataFrame, names: list[str], time: Floats, status: Floats, unit: str | None
    ) -> FollowUp:
        reasons = np.full(len(table), "", dtype=object)
        drop_normals(reasons, table, names)
        drop(reasons, np.isnan(time), "missing time")
        drop(reasons, np.isnan(status), "missing status")
        drop(reasons, np.isinf(time), "infinite time")
        drop(reasons, time == 0, "zero time")
        drop(reasons, time < 0, "negative time")
        return cls(table, names, time, status, unit, reasons)

    def require(self, needed: Sequence[str]) -> None:
        for key in needed:
            drop(self.reasons, is_missing(column_of(self.table, key, "this analysis")), f"missing {key}")

    def keep_one_each(self) -> None:
        drop_repeats(self.reasons, self.table, self.names, self.time)

    def check_any_left(self) -> None:
        if not (self.reasons == "").any():
            cause = f"Dropped: {tally(self.reasons)}" if len(self.reasons) else "The table is empty"
            raise InputError(f"No sample can be used. {cause}. Check the table and the columns chosen.")

    def patients(self, name: str, note: str = "") -> Patients:
        """Give the rows that are left, and log one line on the rest."""
        if not (is_kept := self.reasons == "").any():
            self.check_any_left()
        rows = np.flatnonzero(is_kept)
        dropped = [(self.names[row], self.reasons[row]) for row in np.flatnonzero(~is_kept)]
        notes = [note] if note else []
        if dropped:
            notes.insert(0, f"dropped {len(dropped):,} of {len(is_kept):,} samples: {tally(self.reasons)}")
        if notes:
            logger.warning("In %r: %s.", name, "; ".join(notes))
        outcome = Outcome.of(self.time[rows], self.status[rows])
        clinical = self.table.iloc[rows] if dropped else self.table.copy(deep=False)
        return Patients(name, rows, outcome, clinical, self.unit is not None, dropped)
