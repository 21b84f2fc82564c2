"""Read files as people save them. What a format means is for the package that reads it."""

from ._files import (
    DAMAGED,
    File,
    as_path,
    check_text,
    is_gzipped,
    lines_of,
    local_file,
    naming_damage,
    open_bytes,
    read_json,
    read_lines,
)
from ._layout import IsHeader, Layout, NoHeaderError, find_layout
from ._numbers import GROUPED, number_in, numbers_in, text_of
from ._rows import (
    COMMENT,
    PADDING,
    check_padding,
    delimiter_of,
    is_filler,
    plain_name,
    read_rows,
    split_lines,
    under_header,
)
from ._table import parse_table

__all__ = [
    "COMMENT",
    "DAMAGED",
    "GROUPED",
    "PADDING",
    "File",
    "IsHeader",
    "Layout",
    "NoHeaderError",
    "as_path",
    "check_padding",
    "check_text",
    "delimiter_of",
    "find_layout",
    "is_filler",
    "is_gzipped",
    "lines_of",
    "local_file",
    "naming_damage",
    "number_in",
    "numbers_in",
    "open_bytes",
    "parse_table",
    "plain_name",
    "read_json",
    "read_lines",
    "read_rows",
    "split_lines",
    "text_of",
    "under_header",
]
