"""Delimited text, as people save it, and DataFrames behind the same interface."""

from oncoverse.core.reading import Layout, NoHeaderError, find_layout, local_file, plain_name

from .reading import Kind, read_rows, read_table
from .stream import rows_of
from .table import TextTable, table_of

__all__ = [
    "Kind",
    "Layout",
    "NoHeaderError",
    "TextTable",
    "find_layout",
    "local_file",
    "plain_name",
    "read_rows",
    "read_table",
    "rows_of",
    "table_of",
]
