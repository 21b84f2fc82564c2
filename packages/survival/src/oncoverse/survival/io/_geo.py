"""The samples that a GEO series matrix describes above its table."""

import re
from itertools import islice
from pathlib import Path

import pandas as pd

from oncoverse.core.errors import InputError
from oncoverse.core.reading import delimiter_of, lines_in, split_lines

_PLAIN = {
    "!Sample_title": "title",
    "!Sample_source_name_ch1": "source_name",
    "!Sample_platform_id": "platform_id",
}
_FIELD = re.compile(r"((?:[^:(]|\([^)]*\))+|[^:]+):\s*(.*)|([^=]+)=\s*(.*)")


def _fields(cell: str) -> list[tuple[str, str]]:
    """Read "age: 61", or several such joined by semicolons or commas."""
    for mark in (";", ",", "\0"):
        parts = [_FIELD.fullmatch(part.strip()) for part in cell.split(mark) if part.strip()]
        if all(parts) and (len(parts) > 1 or mark == "\0"):
            return [((part[1] or part[3]).strip(), part[2] or part[4] or "") for part in parts if part]
    return [("characteristics", cell)]


def geo_samples(path: Path, text: bytes) -> pd.DataFrame | None:
    """Give a row of text for each sample, or None for a file of another kind."""
    if not any(line.startswith(("!", '"!')) for line in islice(lines_in(text), 50)):
        return None
    described = [line for line in islice(lines_in(text), 5000) if line.startswith(("!Sample_", '"!Sample_'))]
    rows = list(split_lines(path, described, delimiter_of(described)))
    names = next((row[1:] for row in rows if row[0] == "!Sample_geo_accession"), None)
    if names is None:
        return None
    samples: list[dict[str, str]] = [{} for _ in names]
    for label, *cells in rows:
        if label in _PLAIN or label.startswith("!Sample_characteristics"):
            if any(cells[len(names) :]):
                raise InputError(f"In {path}, a line {label} has more values than there are samples.")
            # A sample that lacks a field has its later ones moved up, so each cell is read by its own key.
            for sample, cell in zip(samples, cells, strict=False):
                for key, value in [(_PLAIN[label], cell)] if label in _PLAIN else _fields(cell):
                    while key in sample:
                        key += "_"
                    sample[key] = value
    table = pd.DataFrame(samples, dtype=object).assign(geo_accession=names)
    return table[table.geo_accession != ""]


def check_series_table(path: Path, text: bytes) -> None:
    if (end := text.rfind(b"!series_matrix_table_end")) < 0:
        raise InputError(f"{path} stops before the end of its table. Download it again.")
    last_row = text[max(end - 2**20, 0) : end].rstrip(b'\t;,"\n ').rpartition(b"\n")[2]
    if last_row.startswith((b"ID_REF", b'"ID_REF')):
        raise InputError(f"{path} has no expression. GEO keeps RNA-seq among the supplementary files.")
