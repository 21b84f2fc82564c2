"""Rules for what tools write, so that it survives `write_h5ad`, `write_zarr` and SpatialData."""

import re

from .errors import InputError

_SAFE_KEY = re.compile(r"(?!__|\.{1,2}$|_index$)[\w.-]+")


def check_key(key: str) -> None:
    """Refuse, before any work, a key that would leave the object unwritable."""
    if not isinstance(key, str) or not _SAFE_KEY.fullmatch(key):
        raise InputError(
            f"key_added={key!r} could not be saved to a file. Use letters, digits, '_', '-' and '.' only."
        )


def storable_columns(names: list[str]) -> list[str]:
    """Rename what a file cannot hold as a column name, such as the `/` of "T/NK"."""
    columns = [name.replace("/", "_") + "_" * (name in ("", ".", "..", "_index")) for name in names]
    if len(set(columns)) < len(columns):
        twice = next(column for column in columns if columns.count(column) > 1)
        raise InputError(f"Two names become {twice!r} once '/', which files cannot hold, is replaced. Rename one.")
    return columns
