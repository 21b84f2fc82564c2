"""Recognise the columns that hold follow-up by their names."""

import re
from functools import lru_cache
from typing import Literal

import pandas as pd

from .cells import distinct, number_in, squeezed, words

type Role = Literal["time", "event"]

ENDPOINTS = {
    "OS": "overallsurvival",
    "DSS": "diseasespecificsurvival",
    "PFS": "progress(?:ion)?freesurvival",
    "PFI": "progressionfreeinterval",
    "DFS": "diseasefreesurvival",
    "DFI": "diseasefreeinterval",
    "RFS": "(?:relapse|recurrence)freesurvival",
    "DMFS": "distantmetastasisfreesurvival",
    "EFS": "eventfreesurvival",
}
_UNITS = {
    "days": ("day", "days"),
    "weeks": ("week", "weeks", "wk", "wks"),
    "months": ("month", "months", "mo", "mos", "mon", "mth", "mths"),
    "years": ("year", "years", "yr", "yrs"),
}
_UNIT = f"(in)?({'|'.join(word for spellings in _UNITS.values() for word in spellings)})"
# What a squeezed name holds beside its endpoint.
_BESIDE = {
    "time": re.compile(rf"time|(time)?{_UNIT}|t"),
    "event": re.compile(r"status|event|ind(icator)?|cens(or(ed|ing|ship)?)?|cnsr|e"),
}
# Names without an endpoint, which mean overall survival.
_GENERAL = {
    "time": re.compile(
        rf"((surv(ival)?|followup|fu)?time(toevent)?|surv(ival)?|followup|fu|duration)({_UNIT})?|{_UNIT}"
    ),
    "event": re.compile(
        r"(surv(ival)?|death|followup)?(status|event)|fustat|death|dead|died|deceased|alive"
        r"|(demographic|patients?)?vitalstatus(demographic)?"
        r"|cens(or(ed|ing|ship)?)?|cnsr"
    ),
}
_HINTS = {
    "time": re.compile(r"time|month|followup|daysto(death|last)"),
    "event": re.compile(r"vital|event|death$|dead|cens|surv.*status"),
}
_HORIZON = re.compile(r"\d+[-_ .]?(yr?|year|mo|month|day)(?![a-z])", re.IGNORECASE)  # As in "time_5yr".
_LEGEND = re.compile(r"\([^)]*[01][^)]*\)")  # As in "status (1 = dead)".


def unit_named(name: object) -> str | None:
    """The unit that a column's name states, if it states one."""
    name = _HORIZON.sub("", str(name))
    parts, whole = set(words(name)), squeezed(name)
    found = [unit for unit, forms in _UNITS.items() if parts & set(forms) or whole.endswith(unit)]
    return found[0] if len(found) == 1 else None


@lru_cache(maxsize=2048)  # Each column is asked about for every endpoint.
def endpoint_named(name: str) -> tuple[str, str] | None:
    """The endpoint that a name states, and the rest of the name."""
    whole = squeezed(_LEGEND.sub("", name))
    parts = words(name)
    for endpoint, spelled in ENDPOINTS.items():
        short = endpoint.lower()
        rest, n_found = re.subn(spelled, "", whole)
        if n_found or short in parts or re.fullmatch(rf"{short}(time|status|event|{_UNIT})", whole):
            return endpoint, rest.replace(short, "", 1)
    return None


def _role_by_values(column: pd.Series) -> Role:
    texts = distinct(column)[1]
    n_numbers = sum(number_in(text) is not None for text in texts)
    return "time" if n_numbers > len(texts) / 2 and not set(texts) <= {"0", "1", "2"} else "event"


def general_role(name: object) -> Role | None:
    whole = squeezed(_LEGEND.sub("", str(name)))
    return (
        "time"
        if _GENERAL["time"].fullmatch(whole)
        else "event"
        if _GENERAL["event"].fullmatch(whole)
        else None
    )


def columns_for(table: pd.DataFrame, role: Role, endpoint: str) -> list[str]:
    """The columns named for this endpoint or, for overall survival and failing those, for none."""
    own, general = [], []
    for place, name in enumerate(table.columns):
        found, rest = endpoint_named(str(name)) or (None, "")
        if found == endpoint:
            if _BESIDE[role].fullmatch(rest) if rest else _role_by_values(table.iloc[:, place]) == role:
                own.append(name)
        elif endpoint == "OS" and found is None and general_role(name) == role:
            general.append(name)
    return own or general


def _ends(table: pd.DataFrame) -> pd.DataFrame:
    """Follow-up stands before or after the genes of a wide table."""
    return table if table.shape[1] <= 600 else table.iloc[:, [*range(300), *range(-300, 0)]]


def follow_up_columns(table: pd.DataFrame, role: Role) -> list[str]:
    ends = _ends(table)
    return list(dict.fromkeys(name for endpoint in ENDPOINTS for name in columns_for(ends, role, endpoint)))


def likely_columns(table: pd.DataFrame, role: Role) -> list[str]:
    """Suggest columns in a message, the likeliest first."""
    hinted = (
        name for name in _ends(table).columns if _HINTS[role].search(squeezed(name)) and name != "TIMELESS"
    )
    return follow_up_columns(table, role) or list(dict.fromkeys(hinted))
