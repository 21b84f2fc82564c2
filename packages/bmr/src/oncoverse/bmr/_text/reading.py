"""Parse a delimited file with pyarrow."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from oncoverse.core.compute import thread_count
from oncoverse.core.errors import InputError
from oncoverse.core.reading import (
    COMMENT,
    PADDING,
    IsHeader,
    Layout,
    find_layout,
    is_filler,
    is_gzipped,
    naming_damage,
)

from .scanning import scan
from .stream import Rows, rows_of
from .table import TextTable

type Kind = Literal["integer", "number", "label"] | None

_TYPES = {
    "integer": pa.int64(),
    "number": pa.float64(),
    "label": pa.dictionary(pa.int32(), pa.string()),
    None: pa.string(),
}
_BLOCK_BYTES, _SMALL_BLOCK_BYTES = 2**22, 2**19  # A block is the work of one thread, and holds any line.
SCAN_FROM_BYTES = 100_000_000  # For a smaller file, loading the kernel takes longer than it saves.


def _scanned(layout: Layout, types: dict[int, Any], threads: int) -> pa.Table | None:
    n_bytes = layout.path.stat().st_size * (4 if is_gzipped(layout.path) else 1)
    is_simple = set(types.values()) <= {_TYPES["integer"], _TYPES["label"]} and len(layout.names) > 1
    if not is_simple or layout.delimiter != "\t" or n_bytes < SCAN_FROM_BYTES:
        return None
    with rows_of(layout) as rows:
        return scan(rows, len(layout.names), types, threads)


def _parse(layout: Layout, types: dict[int, Any], *, use_threads: bool, on_ragged: Any = None) -> pa.Table:
    is_small = use_threads and layout.path.stat().st_size < 4 * _BLOCK_BYTES
    is_quoted = layout.delimiter not in "\t "
    options = (
        pyarrow.csv.ReadOptions(
            column_names=list(map(str, range(len(layout.names)))),
            use_threads=use_threads,
            block_size=_SMALL_BLOCK_BYTES if is_small else _BLOCK_BYTES,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter if is_quoted else "\t",
            quote_char=is_quoted and '"',
            newlines_in_values=is_quoted,
            invalid_row_handler=on_ragged,
        ),
        pyarrow.csv.ConvertOptions(
            column_types={str(place): kind for place, kind in types.items()},
            include_columns=list(map(str, types)),
        ),
    )
    with rows_of(layout) as rows:
        try:
            if layout.delimiter == " ":
                return pyarrow.csv.read_csv(_with_tabs(rows), *options)
            if not is_gzipped(layout.path):
                return pyarrow.csv.read_csv(rows.stream, *options)
            batches = pyarrow.csv.open_csv(rows.stream, *options)
            return pa.Table.from_batches(rows.limited(batches), batches.schema)
        except pa.ArrowInvalid as error:
            if "Empty CSV file" not in str(error):
                raise
    return pa.schema({str(place): kind for place, kind in types.items()}).empty_table()


def _with_tabs(rows: Rows) -> pa.BufferReader:
    """Columns may be lined up with several spaces."""
    text = b"".join(rows.limited(map(memoryview, iter(partial(rows.stream.read, _BLOCK_BYTES), b""))))
    text = re.sub(rb"(?<![^\r\n])[ \t]+|(?<![ \t])[ \t]++(?![^\r\n])", b"", text)
    return pa.BufferReader(re.sub(rb"[ \t]+", b"\t", text))


def _parse_as_text(layout: Layout, places: list[int]) -> pa.Table:
    """Pass over comments among the rows, and leave it to the columns to read or refuse their values."""
    try:
        return _parse(
            layout,
            dict.fromkeys(places, pa.string()),
            use_threads=False,
            on_ragged=lambda row: "skip" if is_filler(row.text) else "error",
        )
    except pa.ArrowInvalid:
        for line, fields in layout.records():
            text = layout.delimiter.join(fields)
            if len(fields) != len(layout.names) and not is_filler(text):
                problem = f"it has {len(fields)} fields where the table has {len(layout.names)}"
                raise InputError(f"{layout.path}, line {line}: {problem}. Mend or remove it.") from None
            if re.search("[\udc80-\udcff]", text):
                raise InputError(f"{layout.path}, line {line}: it is not UTF-8. Save it as that.") from None
        raise


def _matches(column: pa.ChunkedArray, pattern: str) -> Any:
    """Mark the cells that match. Where none does, which is usual, give False."""
    if pa.types.is_dictionary(column.type):
        labels = pa.chunked_array([chunk.dictionary for chunk in column.chunks], pa.string())
        if not pc.any(pc.match_substring_regex(labels, pattern)).as_py():
            return False
    elif not pa.types.is_string(column.type):
        return bool(column.null_count and re.match(pattern, "")) and column.is_null().to_numpy()
    marks = pc.match_substring_regex(column.cast(pa.string()), pattern).to_numpy()
    return marks.any() and marks


def _filler_rows(table: pa.Table, layout: Layout) -> Any:
    """Mark comments, rows of blank cells, and the header where joined files repeat it."""
    blank, name = f"^[{PADDING}]*$", re.escape(layout.names[0])
    first = table.column(0)
    if not np.any(_matches(first, f"^{COMMENT}|{blank}|^\ufeff?{name}$")):
        return False
    is_blank: Any = True
    is_header: Any = layout.has_header
    for place, column in zip(table.column_names, table.columns, strict=True):
        if np.any(is_blank):
            is_blank = is_blank & _matches(column, blank)
        if np.any(is_header):
            is_header = is_header & _matches(column, f"^\ufeff?{re.escape(layout.names[int(place)])}$")
    return _matches(first, f"^{COMMENT}") | is_blank | is_header


def read_table(
    path: object,
    *,
    is_header: IsHeader | None,
    what: str,
    columns: Callable[[str], bool] | None = None,
    kinds: Callable[[str], Kind] | None = None,
    n_jobs: int | None = None,
) -> TextTable:
    """Read a table that may be gzipped. `is_header` and `what` are those of `find_layout`.

    `columns` keeps only some. `kinds` says what a column should hold: that saves time and memory, and changes
    no result.
    """
    return read_rows(find_layout(path, is_header, what), columns=columns, kinds=kinds, n_jobs=n_jobs)


def read_rows(
    layout: Layout,
    *,
    columns: Callable[[str], bool] | None = None,
    kinds: Callable[[str], Kind] | None = None,
    n_jobs: int | None = None,
) -> TextTable:
    """The second half of `read_table`, for callers who choose the columns once they have seen the header."""
    file, names, threads = layout.path, layout.names, thread_count(n_jobs)
    if not names:
        return TextTable([], [], str(file), above=layout.above)
    kept = [place for place, name in enumerate(names) if columns is None or columns(name)]
    types = {0: _TYPES["label"]} | {place: _TYPES[kinds(names[place]) if kinds else None] for place in kept}
    with naming_damage(file):
        try:
            table = _scanned(layout, types, threads) or _parse(layout, types, use_threads=threads > 1)
        except pa.ArrowInvalid:
            table = _parse_as_text(layout, list(types))

    rows = None
    if np.any(is_left_out := _filler_rows(table, layout)):
        rows = np.flatnonzero(~is_left_out)
        table = table.filter(~is_left_out)
    return TextTable(
        [layout.names[place] for place in kept],
        [table[str(place)] for place in kept],
        str(file),
        lambda row: f"line {layout.line_of(row if rows is None else int(rows[row]))}",
        layout.above,
    )
