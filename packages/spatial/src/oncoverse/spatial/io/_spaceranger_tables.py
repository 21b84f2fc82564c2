"""Read the counts and positions of a Space Ranger run."""

from __future__ import annotations

from operator import call
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from oncoverse.core.compute import ordered_map, thread_count
from oncoverse.core.errors import InputError
from oncoverse.core.expression import StoredArray
from oncoverse.core.reading import (
    DAMAGED,
    check_text,
    numbers_in,
    open_bytes,
    plain_name,
    read_rows,
    under_header,
)

from ._spaceranger_files import first_file

if TYPE_CHECKING:
    from anndata import AnnData

ARRAY = ["in_tissue", "array_row", "array_col"]
X, Y = "pxl_col_in_fullres", "pxl_row_in_fullres"
_COLUMNS = ["barcode", *ARRAY, Y, X]
_ABOUT = ("library_ids", "chemistry_description", "software_version")
_FEATURES = {"id": "gene_ids", "gene_id": "gene_ids", "feature_type": "feature_types"}
_BLANKS = frozenset(["", "NA", "N/A", "n/a", "NaN", "nan"])
MAX_BYTES = 2**30  # Of a list of barcodes, features or positions. Visium HD has 11 million barcodes.
MAX_COLUMNS = 100
AS_WRITTEN = "Use the file as Space Ranger wrote it."


def read_counts(path: Path) -> tuple[AnnData, dict[str, str]]:
    """Give barcodes by features, and what an HDF5 file says of its run."""
    try:
        return _read_hdf5(path) if path.suffix == ".h5" else (_read_mtx(path), {})
    except (*DAMAGED, LookupError, TypeError, OverflowError, MemoryError) as error:
        raise InputError(f"{path} cannot be read as a count matrix: {error}. {AS_WRITTEN}") from error


def _read_hdf5(path: Path) -> tuple[AnnData, dict[str, str]]:
    """Read what scanpy's `read_10x_h5` does, which takes a second to import and unpacks on one thread."""
    import h5py
    from anndata import AnnData

    with h5py.File(path) as file:
        about = {key: ",".join(np.ravel(file.attrs[key]).astype(str)) for key in _ABOUT if key in file.attrs}
        if "matrix" in file:
            group = file["matrix"]
            names = _FEATURES | ({"id": "probe_ids"} if "gene_id" in group["features"] else {})
            stored = {names.get(name, name): held for name, held in group["features"].items()}
            stored = {name: stored.pop(name) for name in ("name", "gene_ids", "feature_types")} | stored
        elif len(file) == 1:  # Cell Ranger 2 names the group after the genome.
            (group,) = file.values()
            stored = {"name": group["gene_names"], "gene_ids": group["genes"]}
        else:
            raise ValueError(f"it has no group named matrix, only {list(file)[:10]}")
        stored.pop("_all_tag_keys", None)
        var = {name: _column(held) for name, held in stored.items() if isinstance(held, h5py.Dataset)}
        obs = {name: _column(group[name]) for name in ("barcodes", "filtered_barcodes") if name in group}
        readers = [
            StoredArray(group[name], dtype).reader(0, len(group[name]))
            for name, dtype in (("data", np.float32), ("indices", np.int32))
        ]
        arrays = *ordered_map(call, readers, thread_count(None)), group["indptr"][...]
        counts = sparse.csr_matrix(arrays, shape=tuple(group["shape"][...][::-1]))
    counts.check_format()
    tables = (pd.DataFrame(table, table.pop(index)) for table, index in ((obs, "barcodes"), (var, "name")))
    return AnnData(counts, *tables), about


def _column(stored: Any) -> Any:
    values = stored[...]
    return [value.decode() for value in values.tolist()] if values.dtype.kind in "SO" else values


def _read_mtx(path: Path) -> AnnData:
    """scanpy's reader insists on gzip for some releases' names and on plain text for others."""
    from anndata import AnnData
    from scipy.io import mmread

    folder, prefix = (path, "") if path.is_dir() else (path.parent, path.name.rpartition("matrix.mtx")[0])

    def find(*names: str) -> Path:
        if found := first_file([folder], [prefix + name for name in names]):
            return found
        raise FileNotFoundError(f"{prefix}{names[0]} is missing")

    def listed(path: Path) -> pd.DataFrame:
        check_text(path, MAX_BYTES)
        return pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False)

    barcodes, features = listed(find("barcodes.tsv")), listed(find("features.tsv", "genes.tsv"))
    with open_bytes(find("matrix.mtx")) as file:
        counts = sparse.csr_matrix(mmread(file, spmatrix=False).T, dtype=np.float32)
    if counts.shape != (len(barcodes), len(features)):
        raise ValueError(
            f"it is {counts.shape[1]:,} features by {counts.shape[0]:,} barcodes, but the lists have "
            f"{len(features):,} and {len(barcodes):,} lines"
        )
    features = features.apply(lambda column: column.str.strip())
    if features.shape[1] < 2 or (features[[0, 1]] == "").all().any():
        raise ValueError("each line of its features needs an id, a tab and a name")
    var = pd.DataFrame({"gene_ids": features[0], "feature_types": features.get(2, "Gene Expression")})
    obs = pd.DataFrame(index=barcodes[0].str.strip().to_list())
    return AnnData(counts, obs=obs, var=var.set_axis(features[1].to_list()))


def read_positions(path: Path) -> pd.DataFrame:
    """Give the five columns of numbers by barcode."""
    try:
        table = _read_parquet(path) if ".parquet" in path.suffixes else _read_csv(path)
    except DAMAGED as error:
        raise InputError(f"{path} cannot be read as positions: {str(error).strip()}. {AS_WRITTEN}") from error
    if not set(_COLUMNS) <= set(table) or table.columns.has_duplicates:
        raise InputError(f"{path} needs the columns {_COLUMNS}, but has {list(table)[:10]}. {AS_WRITTEN}")
    table = table.dropna(subset=_COLUMNS, how="all").set_index("barcode")[_COLUMNS[1:]]
    if table.index.has_duplicates:
        raise InputError(f"{path} lists {table.index[table.index.duplicated()][0]!r} twice. {AS_WRITTEN}")
    numbers = np.column_stack([_numbers(column) for _, column in table.items()])
    is_bad, n = ~np.isfinite(numbers), len(ARRAY)
    is_bad[:, n:] &= table.notna().to_numpy()[:, n:]
    is_bad[:, :n] |= numbers[:, :n] != np.rint(numbers[:, :n])
    if is_bad.any():
        row, column = np.argwhere(is_bad)[0]
        name = table.columns[column]
        raise InputError(
            f"{path} gives {table.iat[row, column]!r} as the {name} of {table.index[row]!r}, "
            f"which is not a plain{' whole' * (name in ARRAY)} number. {AS_WRITTEN}"
        )
    return pd.DataFrame(numbers, table.index, table.columns)


def _numbers(column: pd.Series) -> NDArray[np.float64]:
    try:
        return pd.to_numeric(column).to_numpy(np.float64, na_value=np.nan)
    except ValueError:
        return np.array(numbers_in(column.fillna("").tolist()), dtype=np.float64)


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        with open_bytes(path) as file:
            return pd.read_parquet(file)
    except ImportError as error:
        raise ImportError(f"Reading {path.name} needs pyarrow: pip install pyarrow") from error


def _read_csv(path: Path) -> pd.DataFrame:
    """The header came with Space Ranger 2.0, but files get renamed, so the name does not tell."""
    rows = read_rows(path, MAX_BYTES)
    names, rows = under_header(rows, lambda names: "barcode" in names) or ([], rows)
    if (width := max(map(len, rows), default=0)) > MAX_COLUMNS:
        raise ValueError(f"it has {width:,} columns")
    table = pd.DataFrame([[None if cell in _BLANKS else cell for cell in row] for row in rows], dtype=object)
    spelt = {plain_name(name): name for name in _COLUMNS}
    table = table.rename(columns=dict(enumerate(spelt.get(name, name) for name in names)))
    if not names:
        table = table.dropna(how="all", axis=1)
        return table.set_axis(_COLUMNS, axis=1) if table.shape[1] == len(_COLUMNS) else table
    return table
