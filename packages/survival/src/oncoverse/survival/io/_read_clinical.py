"""Read a clinical table as it was downloaded."""

import re
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.reading import File, parse_table, table_text

from .._input.cells import column_of, distinct, numbers, squeezed, try_numbers
from .._input.genes import unique_names
from .._input.samples import ID_NAMES, names_in, place_named, public_id
from .._input.status import read_status
from ._geo import geo_samples

# GDC's exports put "demographic" or "diagnoses" before or after these.
_GDC = re.compile(r"(?:demographic|diagnoses|patient)?(.*?)(?:demographic|diagnoses)?")
_NO_NUMBER = re.compile(r"(?i)0\d|(?!none$|inf)[a-z]")  # A code or a word.
_DAYS_TO_DEATH = ("daystodeath", "deathdaysto")
_DAYS_TO_CONTACT = ("daystolastfollowup", "lastcontactdaysto", "daystolastknownalive")


def _typed(column: pd.Series) -> Any:
    """Numbers if every cell is one or is missing, and else text."""
    codes, texts = distinct(column.to_numpy(object))
    cells = np.array([*texts, None], dtype=object)
    if squeezed(column.name) not in ID_NAMES and not any(map(_NO_NUMBER.match, texts)):
        values, others = try_numbers(cells)
        if not others and not (texts and np.isnan(values).all()):
            return values[codes]
    return pd.array(cells[codes], dtype=str)


def _id_place(table: pd.DataFrame) -> int | None:
    """A column named as an id, or else the first of text that differs from row to row."""
    named = place_named(table, ID_NAMES)
    # A few values, each in many rows, label groups, as "sample" does in a table of cells.
    labels_groups = named is not None and table.iloc[:, named].nunique() <= len(table) / 4
    if named is not None and table.columns[named] not in ("", "Unnamed: 0") and not labels_groups:
        return named
    for place in range(min(table.shape[1], 2)):
        column = table.iloc[:, place]
        if try_numbers(column)[1] and (column.is_unique or public_id(str(column.iloc[0]))):
            return place
    return named


def tidied(table: pd.DataFrame, id_key: str | None = None) -> pd.DataFrame:
    """Index a table that was read as text by its ids, and give its columns their types."""
    if id_key is not None:
        column_of(table, id_key, "id_key")
    place = _id_place(table) if id_key is None else list(table.columns).index(id_key)
    columns, index = [column for _, column in table.items()], table.index
    if place is not None:
        # A guess stays among the columns: in a short table it may be a covariate.
        is_sure = id_key is not None or squeezed(columns[place].name) in ID_NAMES
        ids = columns.pop(place) if is_sure else columns[place]
        index = pd.Index(names_in(ids), dtype=str, name=str(ids.name) if is_sure and ids.name else None)
    names = unique_names([str(column.name) or "unnamed" for column in columns])
    values = (_typed(column) if column.dtype.kind == "O" else column.array for column in columns)
    return pd.DataFrame(dict(zip(names, values, strict=True)), index)


def with_gdc_follow_up(table: pd.DataFrame) -> pd.DataFrame:
    """Join the days to death and to the last contact as `os_days`, if the table keeps them apart."""
    spelled = {found[1]: name for name in table.columns if (found := _GDC.fullmatch(squeezed(name)))}
    death, contact = (
        [spelled[key] for key in keys if key in spelled] for keys in (_DAYS_TO_DEATH, _DAYS_TO_CONTACT)
    )
    if not death or not contact or "osdays" in spelled:
        return table
    try:
        to_death = numbers(table[death[0]])
        to_contact = np.fmax.reduce([numbers(table[name]) for name in contact])
        has_status = "vitalstatus" in spelled
        status = read_status(table[spelled["vitalstatus"]]) if has_status else np.isfinite(to_death) * 1.0
    except InputError:  # The columns stay as they are, and whoever reads one of them will say why.
        return table
    # The last contact with a patient who died later is not the time of death, and the reverse is a conflict.
    days = np.where(status == 1, to_death, np.where(np.isfinite(to_death), np.nan, to_contact))
    joined = pd.DataFrame({"os_days": days} | ({} if has_status else {"vital_status": status}), table.index)
    return pd.concat([table, joined], axis=1)


def read_clinical(path: File, *, id_key: str | None = None) -> pd.DataFrame:
    """Read a clinical table from cBioPortal, Xena, GDC or a GEO series matrix, or any CSV or TSV.

    Parameters
    ----------
    path
        Text in UTF-8, gzipped if it ends in `.gz`. Comments, titles and empty rows are skipped.
    id_key
        The column that names the rows. By default a sample id, else a patient id, else leading text.

    Returns
    -------
    Every row, indexed by id. Columns are numbers or text, and markers such as `[Not Available]` are missing.
    A series matrix gives a column for each characteristic. Days to death and to the last follow-up are joined
    in a new column, `os_days`. Statuses stay as written: `pp.cohort` and the tools read them.
    """
    file, text = table_text(path)
    table = geo_samples(file, text)
    if table is None:
        table = parse_table(file, text, is_padded=True, id_names=(*ID_NAMES, squeezed(id_key or "")))
        for row in range(min(len(table), 2)):  # TCGA's Biotab files have two more rows of header.
            if any(str(cell).startswith("CDE_ID") for cell in table.iloc[row]):
                table = table.iloc[row + 1 :].reset_index(drop=True)
                break
    elif id_key is None:
        id_key = "geo_accession"
    return with_gdc_follow_up(tidied(table, id_key))
