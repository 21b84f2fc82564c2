"""Cohorts as the reports read them: with times in the user's unit, and what is known of their training."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.options import is_positive

from .._cohorts import for_cohort, named, read_patients
from .._data import Patients
from .._input.cells import column_of, try_numbers
from .._model import NOT_PATIENTS
from .._outcome import DAYS_IN, Floats, Outcome
from .._regression import check_events
from .._single_cell.recognise import is_own
from .beside import is_of_cells, seen_in
from .tables import Row

UNKNOWN = "unknown"
SEEN_ROLES = ("training", "partly training")
MAX_TIMES = 200


@dataclass(frozen=True)
class Followed(Patients):
    """Times are in `unit`, and their column was in `own_unit`. An unreadable cohort has no patients."""

    data: Any
    own_unit: str
    unit: str
    error: InputError | None = None

    @property
    def days(self) -> float:
        """In one unit of time."""
        return DAYS_IN.get(self.unit, 1.0)

    def check(self, columns: Iterable[str] = ()) -> None:
        if self.error:
            raise self.error
        check_events(self.outcome)
        for name in columns:
            if name in ("risk_score", "risk_group") and name not in self.clinical:
                raise InputError(f"There is no column {name!r}. Run tl.predict first, or name another.")
            column_of(self.clinical, name, "this analysis")
            # Means by patient keep a depth too, but have a follow-up of their own.
            if is_of_cells(self.clinical, name) and not is_own(self.outcome.time):
                raise InputError(NOT_PATIENTS)

    def seen(self, column: str) -> NDArray[np.bool_] | None:
        return seen_in(self.clinical, column)

    def described(self, seen: Iterable[NDArray[np.bool_] | None]) -> Row:
        """The cells that every report gives for a cohort. `seen` has an entry for each score or column."""
        marks = [one for one in seen if one is not None]
        return {
            "cohort": self.name,
            **role_of(np.any(marks, axis=0) if marks else None),
            "n_patients": len(self),
            "n_events": self.outcome.n_events,
            "n_dropped": len(self.dropped),
            "time_unit": self.unit,
        }


def role_of(seen: NDArray[np.bool_] | None) -> Row:
    """Say whether these patients trained the model, from a mark for each if that is known."""
    if seen is None:
        return {"role": "unchecked", "n_in_training": 0}
    role = "external" if not seen.any() else "training" if seen.all() else "partly training"
    return {"role": role, "n_in_training": int(seen.sum())}


def read_followed(cohorts: Any, time_key: Any, **options: Any) -> list[Followed]:
    """Times stay in the unit of their columns if that is one unit, and otherwise become days."""
    read = []
    for name, data in named(cohorts, time_key, *options.values()).items():
        try:
            patients = read_patients(name, data, time_key=time_key, **options)
        except InputError as error:
            nobody = np.empty(0, np.intp), Outcome.of([], []), pd.DataFrame(), False, list[tuple[str, str]]()
            read.append(Followed(name, *nobody, data, UNKNOWN, UNKNOWN, error))
        else:
            unit = _unit(patients, for_cohort(time_key, name, "time"))
            read.append(Followed(**vars(patients), data=data, own_unit=unit, unit=unit))
    if len(_known_units(read)) > 1:
        return [replace(one, unit="days") if one.in_days else one for one in read]
    return [
        replace(one, outcome=replace(one.outcome, time=_in_unit(one.outcome.time, one)))
        if one.days > 1
        else one
        for one in read
    ]


def read_times(times: Any, cohorts: Sequence[Followed], argument: str = "times") -> list[Floats]:
    """Give each cohort's times, in order. A bare number is in the unit of the time column."""
    given = list(times) if pd.api.types.is_list_like(times) else [times]
    if not 0 < len(given) <= MAX_TIMES:
        raise InputError(f"Give from 1 to {MAX_TIMES} {argument}, not {len(given):,}.")
    bare, days = [time for time in given if is_positive(time)], []
    for time in given:
        words = re.fullmatch(r"(\d+\.?\d*) ?(day|week|month|year)s?", str(time))
        if words and float(words[1]):
            days.append(float(words[1]) * DAYS_IN[f"{words[2]}s"])
        elif not is_positive(time):
            raise InputError(f"{argument} takes numbers above zero, or text such as '5 years'; got {time!r}.")
    if bare and len(units := _known_units(cohorts)) > 1:
        raise InputError(f"The cohorts' times are in {sorted(units)}. Give {argument} as in '5 years'.")
    if days and (undated := [one.name for one in cohorts if not one.in_days and not one.error]):
        raise InputError(
            f"The unit of time is not known in {undated}. Give time_unit, or {argument} as numbers."
        )
    return [np.unique([*map(float, bare), *_in_unit(np.array(days), cohort)]) for cohort in cohorts]


def time_text(time: float, unit: str) -> str:
    """Write 730.5 days as "2 years"."""
    if unit == UNKNOWN:
        return f"time {time:.4g}"
    years = round(time * DAYS_IN[unit] / DAYS_IN["years"], 6)
    count, unit = (years, "years") if years % 1 == 0 and years else (time, unit)
    return f"{count:.6g} {unit[:-1] if count == 1 else unit}"


def axis_unit(unit: str, longest: float) -> tuple[str, float]:
    """The unit in which to draw times, and how many of `unit` make one."""
    return ("years", DAYS_IN["years"]) if unit == "days" and longest > 700 else (unit, 1.0)


def _unit(patients: Patients, time_key: str) -> str:
    if not patients.in_days:
        return UNKNOWN
    ratio = patients.outcome.time.sum() / (try_numbers(patients.clinical[time_key])[0].sum() or np.nan)
    return next((unit for unit, days in DAYS_IN.items() if np.isclose(days, ratio)), "days")


def _known_units(cohorts: Sequence[Followed]) -> set[str]:
    return {one.own_unit for one in cohorts} - {UNKNOWN}


def _in_unit(days: Floats, cohort: Followed) -> Floats:
    return np.round(days / cohort.days, 10)  # So that 12 months come back as 12, to the last digit.
