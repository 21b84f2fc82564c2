"""Read tables of features by `binID` a slab at a time, into one float32 matrix."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from oncoverse.core.errors import InputError
from oncoverse.core.reading import DAMAGED, Layout, find_layout

from .._cohort import Mask
from .._text import TextTable, local_file, plain_name, read_rows, rows_of, table_of
from . import hdf5
from .overlaps import Values

type Slabs = Iterator[tuple[Sequence[str], Values]]

WHAT = "a table of features, with a column binID"
STREAMED_BYTES = 2**25  # Past this, a program wrote the file, and it may not fit in memory as text.
BLOCK_BYTES = 2**24
FRAME_ROWS = 2**13


@dataclass(frozen=True)
class FeatureTable:
    source: str
    columns: list[str]
    slabs: Slabs


def is_id(name: object) -> bool:
    return plain_name(name) == "binid"


def with_ids(frame: pd.DataFrame) -> pd.DataFrame:
    """The ids may be the index."""
    return frame if any(map(is_id, frame.columns)) else frame.reset_index(names="binID")


def id_column(names: Sequence[str]) -> str:
    return next(filter(is_id, names), "")


def _has_ids(fields: list[str]) -> bool:
    return any(map(is_id, fields))


def _features(names: Sequence[str]) -> list[str]:
    return [name for name in names if name and not is_id(name)]


def _slab_of(table: TextTable) -> tuple[Sequence[str], Values]:
    columns = _features(table.names)
    values = np.empty((len(columns), len(table)), dtype=np.float32)
    for row, name in zip(values, columns, strict=True):
        row[:] = table.numbers(name)
    return table.strings(id_column(table.names)).to_pylist(), values.T


def _frame_slabs(frame: pd.DataFrame) -> Slabs:
    for top in range(0, len(frame), FRAME_ROWS):
        yield _slab_of(table_of(with_ids(frame.iloc[top : top + FRAME_ROWS]), "features"))


def _text_slabs(layout: Layout) -> Slabs:
    if (path := layout.path).stat().st_size <= STREAMED_BYTES:
        yield _slab_of(read_rows(layout))
        return
    key, columns = id_column(layout.names), _features(layout.names)
    types = {key: pa.string()} | dict.fromkeys(columns, pa.float32())
    try:
        with rows_of(layout) as rows:
            batches = pyarrow.csv.open_csv(
                rows.stream,
                # On one thread, an error names its row.
                pyarrow.csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=layout.names),
                pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
                pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
            )
            for batch in rows.limited(batches):
                ids = TextTable([key], [pa.chunked_array([batch[key]])], str(path)).strings(key)
                yield ids.to_pylist(), batch.drop_columns(key).to_tensor(null_to_nan=True).to_numpy()
    except InputError:
        raise
    except DAMAGED as error:
        problem = re.sub(
            r"Row #(\d+)", lambda row: f"line {int(row[1]) + len(layout.above)}", str(error)[:200]
        )
        raise InputError(
            f"{path} cannot be read: {problem}. A table of this size must hold plain numbers."
        ) from None


def open_table(source: object) -> FeatureTable:
    if isinstance(source, pd.DataFrame):
        names = [str(name).strip() for name in source.columns]
        table = FeatureTable("DataFrame", _features(names), _frame_slabs(source))
    elif h5py.is_hdf5(path := local_file(source, WHAT).absolute()):
        table = FeatureTable(str(path), hdf5.read_columns(path), hdf5.read_slabs(path))
    else:
        layout = find_layout(path, _has_ids, WHAT)
        table = FeatureTable(str(path), _features(layout.names), _text_slabs(layout))
    if not table.columns:
        raise InputError(f"{table.source} has no column of features. Give some, or leave the table out.")
    if repeated := [name for name, count in Counter(table.columns).items() if count > 1]:
        raise InputError(f"{table.source} has several features named {repeated[0]!r}. Keep one.")
    return table


def gather(tables: Sequence[FeatureTable], ids: pd.Index) -> tuple[Values, Mask, list[str]]:
    """Give a row of features for each id, which rows were found, and the ids that were not asked for."""
    columns = pd.Index(tables[0].columns)
    for table in tables:
        if len(odd := columns.symmetric_difference(table.columns)):
            raise InputError(
                f"{table.source} and {tables[0].source} differ in {len(odd)} features, such as {odd[0]!r}. "
                "Give tables with the same features."
            )
    features = np.empty((len(ids), len(columns)), dtype=np.float32)
    times, unused = np.zeros(len(ids), dtype=np.int64), []
    row_of = {name: row for row, name in enumerate(ids.tolist())}
    for table in tables:
        order = None if columns.tolist() == table.columns else pd.Index(table.columns).get_indexer(columns)
        for names, values in table.slabs:
            rows = np.array([row_of.get(name, -1) for name in names], dtype=np.int64)
            unused += [names[place] for place in np.flatnonzero(rows < 0).tolist()]
            values, rows = values[rows >= 0], rows[rows >= 0]
            np.add.at(times, rows, 1)
            for row in rows[times[rows] > 1][:1]:
                raise InputError(f"{ids[row]!r} has a second row of features in {table.source}. Keep one.")
            values[np.isinf(values)] = np.nan
            features[rows] = values if order is None else values.take(order, axis=1)
    return features, times > 0, unused


def keep_rows(features: Values, is_kept: Mask) -> Values:
    """Move the kept rows up, in place: the matrix may take most of the memory."""
    kept = np.flatnonzero(is_kept)
    for top in range(0, 0 if is_kept.all() else len(kept), FRAME_ROWS):
        rows = kept[top : top + FRAME_ROWS]
        features[top : top + len(rows)] = features[rows]
    return features[: len(kept)]
