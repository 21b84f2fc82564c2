"""Fetch the tables that a plot draws."""

from typing import Any

from oncoverse.core.errors import InputError
from oncoverse.core.expression import rna_of


def stored(adata: Any, key: str, table: str, tool: str) -> dict[str, Any]:
    record = rna_of(adata).uns.get(key)
    if not isinstance(record, dict) or table not in record:
        raise InputError(
            f"uns[{key!r}] has no {table!r}. Run malignant.tl.{tool} first, or give its key_added."
        )
    return record
