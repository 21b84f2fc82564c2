"""Which donor each sample is from, and who is in the cohort."""

import logging
import os
import re
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from oncoverse.core.errors import InputError, OncoverseWarning
from oncoverse.core.options import listed

from .._text import NoHeaderError, TextTable, plain_name, read_table, table_of
from .columns import COHORT_NAMES, roles_of
from .labels import BLANKS

TCGA_DONOR = re.compile(r"TCGA[-.][0-9A-Za-z]{2}[-.][0-9A-Za-z]{4}")
_TCGA_LEVELS = (16, 15, 12)  # A sheet may name the vial, the sample or the participant of an aliquot.
_MANY_ABSENT = 10  # Fewer donors than this may well have had no mutation.
_logger = logging.getLogger("oncoverse")


def _donor(sample: str, stated: str) -> str:
    return stated or (match[0] if (match := TCGA_DONOR.match(sample)) else sample)


def _donors(samples: pd.DataFrame) -> list[str]:
    return list(map(_donor, samples["sample"].tolist(), samples["donor"].tolist(), strict=True))


def _sheet_table(sheet: Any, donor_key: str | None) -> TextTable:
    if isinstance(sheet, pd.DataFrame):
        has_names = sheet.index.name is not None and sheet.index.name not in sheet
        return table_of(sheet.reset_index() if has_names else sheet, "samples")
    try:
        return read_table(
            sheet,
            is_header=lambda names: not {"sample", "donor"}.isdisjoint(roles_of(names, donor_key)),
            what="a sample sheet (with a column named sample or donor)",
        )
    except NoHeaderError:
        table = read_table(sheet, is_header=lambda names: len(names) == 1, what="a list of samples")
        if re.search(r"[\t,;]", table.names[0]) or not re.search(r"\d", table.names[0]):
            raise  # A name has digits, and this is some other header.
        return table_of(
            pd.DataFrame({"sample": [*table.names, *table.strings(table.names[0]).to_pylist()]}), "samples"
        )


def read_sheet(sheet: Any, donor_key: str | None) -> pd.DataFrame:
    """Give `sample` and `donor`, of which one may be blank, and any columns that tell cohorts apart."""
    is_list = not isinstance(sheet, str | os.PathLike | pd.DataFrame)
    if isinstance(sheet, Mapping):
        sheet, donor_key = pd.DataFrame(list(sheet.items()), columns=["sample", "donor"]), None
    elif is_list:
        sheet = pd.DataFrame({"sample": listed(sheet)})
    table = _sheet_table(sheet, donor_key)
    roles = roles_of(table.names) | roles_of(table.names, donor_key)
    if "sample" not in roles and "donor" not in roles:
        raise InputError(f"{table.source} needs a column named sample or donor; it has {table.names}.")
    columns = {role: roles.get(role) for role in ("sample", "donor")}
    columns |= {name: name for name in table.names if plain_name(name) in COHORT_NAMES}
    rows = pd.DataFrame(
        {role: table.strings(name).to_pylist() if name else "" for role, name in columns.items()}, dtype="str"
    )
    rows = rows.mask(rows.isin(BLANKS), "")
    is_named = rows["sample"] != ""
    if (is_blank := ~is_named & (rows["donor"] == "")).any():
        table.fail(int(is_blank.argmax()), "it names neither a sample nor a donor")
    if (is_total := rows[["sample", "donor"]].isin(["Total", "TOTAL", "total"]).any(axis=1)).any():
        table.fail(int(is_total.argmax()), "a row of totals would count as a donor. Remove it")
    if (is_torn := is_named & rows.duplicated("sample") & ~rows.duplicated(["sample", "donor"])).any():
        table.refuse(is_torn.to_numpy(), roles["sample"], "which an earlier row gives to another donor")
    rows.attrs = {"is_list": is_list, "has_donor_key": "donor" in roles_of(table.names, donor_key)}
    return rows


def _sheet_rows(samples: pd.DataFrame, sheet: pd.DataFrame) -> list[int]:
    """Find each sample in the sheet, or give -1. It is found by its donor only where no sample is named."""
    by_sample = {name: row for row, name in enumerate(sheet["sample"]) if name}

    def find(name: str) -> int:
        keys = [name, *(name[:n] for n in _TCGA_LEVELS)] if TCGA_DONOR.match(name) else [name]
        return next((by_sample[key] for key in keys if key in by_sample), -1)

    rows = list(map(find, samples["sample"]))
    # Where the sheet's samples match none of ours, they are other identifiers of the same donors.
    open_rows = sheet[sheet["sample"] == ""] if max(rows, default=-1) >= 0 else sheet
    by_donor = dict(zip(open_rows["donor"], open_rows.index, strict=True))
    by_donor |= {name: row for name, row in by_sample.items() if not sheet["donor"][row]}
    return [
        by_donor.get(donor, -1) if row < 0 else row for row, donor in zip(rows, _donors(samples), strict=True)
    ]


def _own_cohorts(sheet: pd.DataFrame, is_seen: pd.Series, shared: Collection[str]) -> pd.DataFrame:
    """Keep a sheet that also lists other cohorts from swelling the number of donors."""
    remedy = "Give only this cohort's rows, or pass the donors as a list if they truly have no mutations."
    for column in sorted(sheet.columns[2:], key=lambda name: plain_name(name) not in shared):
        is_other = ~sheet[column].isin([*sheet[column][is_seen], ""])
        others = ", ".join(sheet[column][is_other].unique()[:5])
        if is_other.any() and plain_name(column) in shared:
            _logger.info(
                "Left out %d rows of the sample sheet whose %s is %s.", is_other.sum(), column, others
            )
            sheet, is_seen = sheet[~is_other], is_seen[~is_other]
        elif sheet["donor"][is_other].nunique() >= _MANY_ABSENT:
            raise InputError(f"No mutations were given for the sample sheet's {column} {others}. {remedy}")
    n_donors = sheet["donor"].nunique()
    n_absent = n_donors - sheet["donor"][is_seen].nunique()
    if n_absent >= _MANY_ABSENT and n_absent > n_donors / 2:
        problem = f"{n_absent} of the {n_donors} donors in samples have no mutations at all."
        if not sheet.attrs["is_list"]:
            raise InputError(f"{problem} {remedy}")
        warnings.warn(f"{problem} They count as sequenced.", OncoverseWarning, stacklevel=5)
    return sheet


def assign_donors(samples: pd.DataFrame, sheet: pd.DataFrame | None, shared: Collection[str]) -> pd.DataFrame:
    """Give `sample`, `donor` and `is_listed` for `samples`, and then for the sheet's other samples.

    `shared` is the columns of COHORT_NAMES that the mutations have.
    """
    pairs = list(zip(samples["sample"].tolist(), samples["donor"].tolist(), strict=True))
    stated = {sample: donor for sample, donor in reversed(pairs) if donor}  # Another file may leave it out.
    donors = [_donor(sample, donor or stated.get(sample, "")) for sample, donor in pairs]
    samples = pd.DataFrame({"sample": samples["sample"], "donor": pd.array(donors, "str"), "is_listed": True})
    if sheet is None:
        return samples
    rows = np.array(_sheet_rows(samples, sheet), dtype=int)
    is_listed = rows >= 0
    if not is_listed.any():
        raise InputError(
            f"samples names none of the mutations' samples or donors: it has {_donors(sheet)[:3]}, "
            f"and they have {samples['sample'][:3].tolist()}. Use the same identifiers in both."
        )
    given = sheet["donor"].to_numpy()[rows[is_listed]]
    samples.loc[is_listed, "donor"] = np.where(given != "", given, samples["donor"][is_listed])
    samples["is_listed"] = is_listed
    sheet = sheet.assign(donor=_donors(sheet))
    sheet.loc[rows[is_listed], "donor"] = samples["donor"][is_listed].to_numpy()
    is_seen = pd.Series(sheet.index.isin(rows))
    sheet = _own_cohorts(sheet, is_seen, shared)
    absent = sheet.loc[~is_seen[sheet.index], ["sample", "donor"]]
    return pd.concat([samples, absent.assign(is_listed=True)], ignore_index=True)
