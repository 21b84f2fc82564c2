"""Tell from names and barcodes which samples are normal tissue, and which repeat a patient."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._outcome import Floats
from .cells import distinct, squeezed, text_of, words

type Reasons = NDArray[np.object_]  # Why each row is dropped; empty for one that is kept.

_BARCODE = re.compile(
    r"(?:X[-._]?)?(TCGA|TARGET)[-._ ]([A-Z\d]{2})[-._ ]([A-Z\d]{6}|[A-Z\d]{4})(?![A-Z\d])"
    r"(?:[-._ ](\d\d)(?!\d))?"
)
_GEO_SAMPLE = re.compile(r"GSM\d+")
_PRIMARY = ("01", "03", "09", "")  # Solid tumour, blood cancer in blood and in marrow, and not stated.
_SAMPLE_IDS = ("sampleid", "sample", "samples", "samplename", "geoaccession", "samplebarcode", "barcode")
PATIENT_IDS = (
    *("bcrpatientbarcode", "casesubmitterid", "casessubmitterid", "submitterid", "patientid", "patient"),
    *("patientidentifier", "patientbarcode", "caseid", "subjectid", "donorid", "participantid", "usubjid"),
)
ID_NAMES = (*_SAMPLE_IDS, *PATIENT_IDS, "id", "unnamed0", "")
MIN_REUSED = 5
_TISSUE_COLUMNS = ("sampletype", "tissue", "tissuetype", "sourcename", "sourcenamech1")
_NORMAL = re.compile(
    r"\bnormal\b(?! like| karyo)|non ?(tumou?r|cancer|malignant|neoplastic)"
    r"|adjacent(?! to (?!(the )?(tumou?r|cancer)))"
)
_AGAINST = re.compile(r" (vs|versus) .*")  # The reference of a two-colour array.


class Barcode(NamedTuple):
    patient: str
    code: str

    @property
    def is_normal(self) -> bool:
        return self.code[:1] in ("1", "2")


def barcode_of(name: str) -> Barcode | None:
    found = _BARCODE.match(name.strip().upper())
    return Barcode("-".join(found.group(1, 2, 3)), found[4] or "") if found else None


def _barcodes(names: list[str]) -> list[Barcode | None]:
    """One look at all the names spares most cohorts a match for each."""
    text = " ".join(names).upper()
    return list(map(barcode_of, names)) if "TCGA" in text or "TARGET" in text else [None] * len(names)


def public_id(name: str) -> str | None:
    """The part of a name that means one patient or sample in any data set."""
    if barcode := barcode_of(name):
        return barcode.patient
    return found[0] if (found := _GEO_SAMPLE.match(name.strip().upper())) else None


def preference(name: str) -> tuple[bool, str, str]:
    """Sorts a patient's primary tumour first, and then by vial, whatever the order of the rows."""
    barcode = barcode_of(name)
    return (barcode.code not in _PRIMARY, barcode.code, squeezed(name)) if barcode else (False, "", "")


def place_named(table: pd.DataFrame, names: tuple[str, ...]) -> int | None:
    """The position of the column with the first of these squeezed names."""
    is_narrow = table.shape[1] <= 600
    places = range(table.shape[1]) if is_narrow else [*range(300), *range(-300, 0)]
    columns = (table.columns if is_narrow else table.columns[places]).tolist()
    spelled = dict(zip(map(squeezed, columns[::-1]), places[::-1], strict=True))
    return next((spelled[name] % table.shape[1] for name in names if name in spelled), None)


def is_numbered(index: pd.Index) -> bool:
    """Tell whether the rows have pandas' numbers in place of names."""
    return index.dtype.kind in "iu" and index.name is None


def names_in(values: pd.Index | pd.Series) -> list[str]:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu":
        return list(map(str, values.tolist()))
    if isinstance(values.dtype, pd.StringDtype) and not values.hasnans:
        return list(map(str.strip, values.tolist()))
    return [value.strip() if isinstance(value, str) else text_of(value) or "" for value in values.tolist()]


def sample_names(table: pd.DataFrame) -> list[str]:
    """The index or, if that only numbers the rows, a column of ids."""
    if is_numbered(table.index) and (place := place_named(table, ID_NAMES)) is not None:
        names = names_in(table.iloc[:, place])
        if len(set(names)) > len(names) / 4 or any(map(barcode_of, names)):  # Else it labels groups.
            return [name or str(row) for name, row in zip(names, table.index, strict=True)]
    return names_in(table.index)


def drop(reasons: Reasons, where: NDArray[np.bool_] | list[bool], reason: str) -> None:
    """Mark rows that no earlier reason has claimed."""
    rows = np.flatnonzero(where)
    reasons[rows[reasons[rows] == ""]] = reason


def drop_normals(reasons: Reasons, table: pd.DataFrame, names: list[str]) -> None:
    if any(barcodes := _barcodes(names)):
        drop(reasons, [bool(barcode and barcode.is_normal) for barcode in barcodes], "normal sample")
    for name in _TISSUE_COLUMNS:
        if (place := place_named(table, (name,))) is not None:
            codes, texts = distinct(table.iloc[:, place])
            phrases = (_AGAINST.sub("", " ".join(words(text))) for text in texts)
            is_normal = np.array([*(bool(_NORMAL.search(phrase)) for phrase in phrases), False])[codes]
            if not is_normal.all():  # A study of normal tissue alone is meant as one.
                is_coded = np.array([bool(barcode and barcode.code) for barcode in barcodes], dtype=bool)
                drop(reasons, is_normal & ~is_coded, "normal sample")


def drop_later(reasons: Reasons, keys: list, order: Iterable[int], reason: str) -> None:
    seen = set()
    for row in order:
        if not reasons[row] and keys[row]:
            reasons[row] = reason if keys[row] in seen else ""
            seen.add(keys[row])


def drop_repeats(reasons: Reasons, table: pd.DataFrame, names: list[str], time: Floats) -> None:
    """Keep one usable row a patient."""
    order: Iterable[int] = range(len(names))
    patients = []
    if any(barcodes := _barcodes(names)):
        order = sorted(order, key=lambda row: preference(names[row]))
        patients = [barcode.patient if barcode else "" for barcode in barcodes]
    if (n_distinct := len(set(names))) < len(names):
        # Tables joined end to end repeat their own names, for different patients.
        keys = [name if public_id(name) else f"{name} {days}" for name, days in zip(names, time, strict=True)]
        if len(set(keys)) - n_distinct < MIN_REUSED and not all(map(str.isdigit, names)):
            keys = names
        drop_later(reasons, keys, order, "repeated sample name")
    if not patients and (place := place_named(table, PATIENT_IDS)) is not None:
        ids = [text_of(value) or "" for value in table.iloc[:, place]]
        if len(set(ids)) > len(ids) / 20 + 1:  # Else it is a flag.
            patients = [barcode.patient if (barcode := barcode_of(one)) else one for one in ids]
            if all(one.isdigit() for one in patients if one):
                patients = [one and f"{one} {days}" for one, days in zip(patients, time, strict=True)]
    if patients:
        drop_later(reasons, patients, order, "another sample of the same patient")
