"""Read a screen's responses, long or wide, and match its cell lines by name or id."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.genes import known_share, restore_dates
from oncoverse.core.reading import parse_table, table_text

from .._input.cells import column_of, distinct, numbers, shown, squeezed, text_of, try_numbers
from .._input.frames import frame_values
from .._input.samples import ID_NAMES, place_named

LINE_IDS = ("modelid", "depmapid", "cosmicid", "sangermodelid")
LINE_NAMES = ("celllinename", "cclname", "cellline", "strippedcelllinename", "modelname", "line", "cclename")
LINE_COLUMNS = (*LINE_IDS, *LINE_NAMES, "celllinedisplayname", "cell", "sample", "sampleid")
_DRUG_NAMES = ("drugname", "cpdname", "drug", "compound", "compoundname", "name", "drugid", "broadid")
_DRUG_IDS = ("dataset", "drugid", "broadid", "mastercpdid")
_MEASURES = {"lnic50": "ln_ic50", "ic50": "ln_ic50", "auc": "auc", "areaundercurve": "auc"}
_ENTREZ = re.compile(r"(?<=\S) \((\d+|ENSG\d+|Unknown|nan)\)$")
_RMA = re.compile(r"DATA\.(\d+)(\.\d+)?")
_TISSUE = re.compile(r"_[A-Z_]{4,}$")  # As in CCLE's A549_LUNG.
_CTRP = (
    ("experiment", "experiment_id", "master_ccl_id"),
    ("cell_line", "master_ccl_id", "ccl_name"),
    ("compound", "master_cpd_id", "cpd_name"),
)


@dataclass(frozen=True)
class Responses:
    """Lines by drugs for each measure. `lines` has a column for each way in which the lines are named."""

    lines: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    n_averaged: int = 0
    n_dropped: int = 0


def table_from(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        if isinstance(source.index, pd.RangeIndex):
            return source
        return source.reset_index(names=[name or "" for name in source.index.names], allow_duplicates=True)
    return parse_table(*table_text(source), is_padded=False, id_names=ID_NAMES)


def without_entrez(names: pd.Index) -> list[str]:
    return [_ENTREZ.sub("", str(name)) for name in names.to_numpy(object)]


def line_names(names: pd.Series | pd.Index) -> list[str]:
    """Give "" for a missing name, and the COSMIC id for a column of GDSC's expression."""
    texts = (text_of(name) or "" for name in names.to_numpy(object))
    return [found[1] if (found := _RMA.fullmatch(text)) else text for text in texts]


def _loosely(names: list[str]) -> dict[str, str]:
    """Give the names by their letters and digits. T-T and TT are two lines, so neither is given then."""
    loose = {name: squeezed(_TISSUE.sub("", name)) for name in names}
    counts = Counter(loose.values())
    return {key: name for name, key in loose.items() if key and counts[key] == 1}


def match(ours: pd.DataFrame, theirs: pd.DataFrame) -> NDArray[np.intp]:
    """Give each of our rows its row of theirs, or -1, by the two columns that match the most."""

    def attempts() -> Iterator[NDArray[np.intp]]:
        yield np.full(len(ours), -1)
        spelt = [[line_names(column) for _, column in side.items()] for side in (ours, theirs)]
        for own, own_loose in zip(spelt[0], map(_loosely, spelt[0]), strict=True):
            for other in spelt[1]:
                counts, loose = Counter(other), _loosely(other)
                rows = {name: row for row, name in enumerate(other) if name and counts[name] == 1}
                alike = {name: rows.get(loose.get(key, ""), -1) for key, name in own_loose.items()}
                yield np.array([rows.get(name, alike.get(name, -1)) for name in own], np.intp)

    return max(attempts(), key=lambda rows: len(np.unique(rows[rows >= 0])))


def _texts(column: pd.Series) -> pd.Series:
    codes, texts = distinct(column)
    return pd.Series(np.array([*texts, None], dtype=object)[codes], column.index)


def _with_ctrp_names(table: pd.DataFrame, source: Any) -> pd.DataFrame:
    """CTRP's curves name neither lines nor drugs. The files that do are beside them in its archive."""
    table = table.rename(columns=lambda name: str(name).lower())
    for kind, key, name in _CTRP:
        file = f"v20.meta.per_{kind}.txt"
        if (
            isinstance(source, pd.DataFrame)
            or not (path := Path(source).expanduser().with_name(file)).exists()
        ):
            raise InputError(
                f"CTRP's curves need {file}. Give their path, in the folder of the whole archive."
            )
        meta = table_from(path).rename(columns=str.lower)
        keys, names = (_texts(column_of(meta, one, file)) for one in (key, name))
        table[name] = _texts(table[key]).map(dict(zip(keys, names, strict=True)))
    return table


def _combinations(columns: list[pd.Series]) -> tuple[NDArray[np.intp], list[pd.Series]]:
    """Number the rows that say the same, and give what each number says, as texts."""
    found, rows = list(map(distinct, columns)), np.zeros(len(columns[0]), np.intp)
    for codes, texts in found:
        rows = pd.factorize(rows * (len(texts) + 1) + codes)[0]
    examples = np.empty(rows.max() + 1, np.intp)
    examples[rows] = np.arange(len(rows))
    return rows, [
        pd.Series(np.array([*texts, None], object)[codes[examples]], dtype=str) for codes, texts in found
    ]


def _drugs(table: pd.DataFrame, column: pd.Series) -> tuple[NDArray[np.intp], pd.Index]:
    """A name that stands for several ids, each with its own doses or batch, gets the id after it."""
    others = [one for key, one in table.items() if squeezed(key) in _DRUG_IDS and key != column.name]
    rows, (names, *ids) = _combinations([column, *others])
    names = names.fillna(ids[-1]) if ids else names
    names = labels = names.groupby(names.str.lower()).transform("first")
    for one in ids:
        is_several = one.groupby(names).transform("nunique") > 1
        labels = labels.mask(is_several, labels[is_several] + " (" + one[is_several].fillna("?") + ")")
    places, drugs = pd.factorize(labels, sort=True)
    return places[rows], drugs


def _measures(table: pd.DataFrame, taken: list[Any], value_key: str | None) -> dict[str, np.ndarray]:
    if value_key is not None:
        return {"response": numbers(column_of(table, value_key, "value_key"))}
    found = {}
    for key, name in _MEASURES.items():
        if name not in found and (place := place_named(table, (key,))) is not None:
            values = numbers(table.iloc[:, place])
            found[name] = np.log(np.where(values > 0, values, np.nan)) if key == "ic50" else values
    rest = [key for key in table if key not in taken and squeezed(key) not in ("", *_DRUG_IDS)]
    if not found and len(rest) != 1:
        raise InputError(f"It is not clear which column is the response: {shown(rest, 12)}. Give value_key.")
    return found or {"response": numbers(table[rest[0]])}


def _long(table: pd.DataFrame, drug: pd.Series, line_key: str | None, value_key: str | None) -> Responses:
    keys = [key for name in LINE_COLUMNS for key in table if squeezed(key) == name and key != drug.name]
    keys = keys if line_key is None else [line_key]
    if not keys:
        raise InputError(f"No column names the cell lines among {shown(table.columns, 12)}. Give line_key.")
    line, names = _combinations([column_of(table, key, "line_key") for key in keys])
    lines = pd.DataFrame(dict(zip(keys, names, strict=True)))
    (column, drugs), measures = _drugs(table, drug), _measures(table, [*keys, drug.name], value_key)
    is_kept = lines.notna().to_numpy().any(axis=1)[line] & (column >= 0)
    if (place := place_named(table, ("passedstrprofiling",))) is not None:  # PRISM's check of identity.
        is_kept &= ~table.iloc[:, place].astype(str).str.lower().isin(["false", "0", "0.0"]).to_numpy()
    (line, used_lines), (column, used_drugs) = (
        pd.factorize(one[is_kept], sort=True) for one in (line, column)
    )
    cells, shape = line * len(used_drugs) + column, (len(used_lines), len(used_drugs))
    tables = {}
    for name, values in measures.items():
        is_known = np.isfinite(values := values[is_kept])
        sums, counts = (
            np.bincount(cells[is_known], one, math.prod(shape)) for one in (values[is_known], None)
        )
        means = sums / np.where(counts, counts, np.nan)
        tables[name] = pd.DataFrame(means.reshape(shape), columns=drugs[used_drugs])
    return Responses(
        lines.iloc[used_lines], tables, len(cells) - len(pd.unique(cells)), int((~is_kept).sum())
    )


def _wide(table: pd.DataFrame, line_key: str | None, known: pd.DataFrame) -> Responses:
    """Lines may be rows or columns. The side that has more of the `known` lines holds them."""
    is_label = np.array([squeezed(key) in ("", *LINE_COLUMNS) or key == line_key for key in table.columns])
    for place in np.flatnonzero([dtype.kind not in "fiu" for dtype in table.dtypes]).tolist():
        numbers, words = try_numbers(table.iloc[:, place])
        is_label[place] |= len(words) > np.isfinite(numbers).sum()
    is_label[0] |= not is_label.any()
    lines = table.loc[:, is_label] if line_key is None else column_of(table, line_key, "line_key").to_frame()
    values, names = frame_values(table.loc[:, ~is_label]), table.columns[~is_label].astype(str)
    header = names.to_frame(index=False, name="line")
    if line_key is None and (match(header, known) >= 0).sum() > (match(lines, known) >= 0).sum():
        lines, values, names = header, values.T, pd.Index(line_names(lines.iloc[:, 0]))
    are_genes = known_share(genes := without_entrez(names)) > 0.5
    columns = restore_dates(genes, "the responses") if are_genes else names
    frame = pd.DataFrame(np.where(np.isinf(values), np.nan, values), columns=columns)
    n_repeats = int(frame.loc[:, frame.columns.duplicated()].count().sum())
    frame = frame.T.groupby(level=0, sort=False).mean().T if frame.columns.has_duplicates else frame
    return Responses(lines, {"gene_effect" if are_genes else "response": frame}, n_repeats)


def read_responses(
    source: Any, known: pd.DataFrame, line_key: str | None, drug_key: str | None, value_key: str | None
) -> Responses:
    table = table_from(source)
    if table.empty:
        raise InputError("The table of responses is empty.")
    spelt = set(map(squeezed, table.columns))
    if {"experimentid", "mastercpdid"} <= spelt and not {"cclname", "cpdname"} <= spelt:
        table = _with_ctrp_names(table, source)
    if drug_key is not None:
        return _long(table, column_of(table, drug_key, "drug_key"), line_key, value_key)
    place = place_named(table, _DRUG_NAMES)
    if place is not None and (line_key or value_key or spelt & {*LINE_COLUMNS, *_MEASURES}):
        return _long(table, table.iloc[:, place], line_key, value_key)
    if value_key is not None or spelt & set(_MEASURES):
        raise InputError(f"No column names the drugs among {shown(table.columns, 12)}. Give drug_key.")
    found = _wide(table, line_key, known)
    if len(found.lines) > 2 * found.lines.iloc[:, 0].nunique() > 0:
        raise InputError(
            f"The rows repeat their names, as in a long table, with the columns {shown(table.columns, 12)}. "
            "Give line_key, drug_key and value_key."
        )
    return found
