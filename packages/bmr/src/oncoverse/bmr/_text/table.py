"""Columns that are read as text or numbers on demand, and that know where each row came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oncoverse.core.errors import InputError
from oncoverse.core.reading import GROUPED, PADDING, numbers_in

_MISSING = pa.array(["", ".", "-", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"])
_ASCII_PADDING = PADDING.encode("ascii", "ignore")
_GROUPS = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+"


def _has(values: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(values, pattern).fill_null(False))


def _as_text(values: Any) -> Any:
    if pa.types.is_floating(values.type):  # A column of whole numbers with gaps, as pandas holds it.
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 1e15))
        whole = pc.if_else(is_whole, values, None).cast(pa.int64())
        values = pc.coalesce(whole.cast(pa.string()), values.cast(pa.string()))
    text = values.cast(pa.string()).fill_null("")
    if pc.all(pc.string_is_ascii(text)).as_py():  # Several times faster.
        return pc.ascii_trim(text, _ASCII_PADDING)
    return pc.utf8_trim(text, PADDING)


@dataclass(frozen=True)
class TextTable:
    names: list[str]
    columns: Sequence[pa.ChunkedArray]
    source: str
    place_of: Callable[[int], str] = str
    above: Sequence[str] = ()  # The lines of the file before its first row.

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def fail(self, row: int, problem: str) -> NoReturn:
        raise InputError(f"{self.source}, {self.place_of(int(row))}: {problem.removesuffix('.')}.")

    def refuse(self, is_bad: NDArray[np.bool_], column: str, problem: str) -> None:
        """Fail at the first marked row, if there is one, and show its value."""
        if is_bad.any():
            row = int(is_bad.argmax())
            value = _as_text(self._column(column).slice(row, 1))[0].as_py()
            label = f"column {int(column) + 1}" if column.isdecimal() else column
            self.fail(row, f"{label} is {repr(value[:60]) if value else 'blank'}, {problem}")

    def _column(self, name: str) -> pa.ChunkedArray:
        if name not in self.names:
            raise InputError(f"{self.source} has no column {name!r}.")
        if self.names.count(name) > 1:
            raise InputError(f"{self.source} has several columns named {name!r}. Keep one.")
        return self.columns[self.names.index(name)]

    def strings(self, column: str) -> pa.Array:
        """Give the cells without padding. A blank is an empty string."""
        return _as_text(self._column(column)).combine_chunks()

    def text(self, column: str) -> pd.Categorical:
        """Give `strings` as labels."""
        values = self._column(column)
        if not pa.types.is_dictionary(values.type):
            values = pa.chunked_array([values.dictionary_encode().combine_chunks()])
        # Each chunk has labels of its own, and one more for its nulls.
        chunks, null = values.chunks, pa.nulls(1, values.type.value_type)
        parts = [part for chunk in chunks for part in (chunk.dictionary, null[: chunk.null_count])]
        merged = _as_text(pa.concat_arrays([null[:0], *parts])).dictionary_encode()
        lookup = merged.indices.to_numpy().astype(np.min_scalar_type(-len(merged.dictionary) - 2))
        codes, row = np.empty(len(values), lookup.dtype), 0
        for chunk in chunks:
            indices, n_labels = chunk.indices, len(chunk.dictionary)
            if chunk.null_count:
                indices, n_labels = indices.cast(pa.int32()).fill_null(n_labels), n_labels + 1
            lookup.take(indices.to_numpy(), out=codes[row : row + len(chunk)], mode="wrap")
            lookup, row = lookup[n_labels:], row + len(chunk)
        categories = pd.Index(merged.dictionary.to_pandas(), dtype="str")
        return pd.Categorical.from_codes(codes, categories, validate=False)

    def integers(self, column: str) -> NDArray[np.int64]:
        """Give whole numbers, in a new array. A blank is an error."""
        values = self._column(column)
        if values.type == pa.float32():
            self.refuse(self.numbers(column) > 2**24, column, "which float32 has rounded. Read it as int64")
        if not values.null_count:
            try:
                whole, row = np.empty(len(values), np.int64), 0
                for chunk in values.chunks:
                    whole[row : row + len(chunk)] = chunk.cast(pa.int64()).to_numpy()
                    row += len(chunk)
                return whole
            except pa.ArrowInvalid:
                pass
        text = self.strings(column)
        self.refuse(
            _has(text, r"^\d[.,]\d+E\+?\d+$"), column, "which a spreadsheet has rounded. Save all its digits"
        )
        # 1,234 cannot be a fraction here. 1.234 can be a mistake, unless the column also has a 1.234.567.
        mark = "[.,]" if _has(text, r"\.\d{3}\.").any() else ","
        is_grouped = _has(text, _GROUPS % mark + r"(\.0+)?$")
        plain = pc.replace_substring_regex(text, mark + r"(\d{3})", r"\1")
        numbers = self._parse(pc.if_else(is_grouped, plain, text), column)
        self.refuse(~(np.abs(numbers) < 2**53) | (numbers != np.floor(numbers)), column, "not a whole number")
        return numbers.astype(np.int64)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """Give numbers, with NaN for blanks, in an array that may be read-only."""
        try:
            return self._column(column).cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowInvalid:
            return self._parse(self.strings(column), column)

    def _parse(self, text: pa.Array, column: str) -> NDArray[np.float64]:
        text = pc.replace_substring(pc.utf8_lower(text), "\u2212", "-")
        text = pc.if_else(pc.is_in(text, _MISSING), None, text)
        try:
            return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            pass
        encoded = text.fill_null("nan").dictionary_encode()
        cells, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        found = numbers_in(cells)
        if None in found:
            problem = "not a number"
            if GROUPED.fullmatch(cells[found.index(None)]):
                problem = "where the comma may mark decimals or thousands. Use a point"
            self.refuse(codes == found.index(None), column, problem)
        return np.array(found, np.float64)[codes]


def _arrow(series: pd.Series) -> pa.ChunkedArray:
    try:
        values = pa.array(series, from_pandas=True)
    except pa.ArrowException:  # Mixed, as chromosomes 1 and "X" are.
        values = pa.array(series.astype(object).astype("str"), from_pandas=True)
    if pa.types.is_null(values.type):
        values = values.cast(pa.string())
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def table_of(frame: pd.DataFrame, what: str, columns: Callable[[str], bool] | None = None) -> TextTable:
    names = [str(name).strip() for name in frame.columns]
    kept = [place for place, name in enumerate(names) if columns is None or columns(name)]
    return TextTable(
        [names[place] for place in kept],
        [_arrow(frame.iloc[:, place]) for place in kept],
        f"The DataFrame given as {what}",
        lambda row: f"row {frame.index[row]}",
    )
