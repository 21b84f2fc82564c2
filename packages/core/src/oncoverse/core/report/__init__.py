"""What the packages' HTML reports share."""

from ._analyses import Analysis, Record, add_analyses, check_subset, records, without_expression
from ._cells import MAX_GROUPS, Cells
from ._page import Report, Section, add_warnings
from ._text import FDR, count, few, passing, share

__all__ = [
    "FDR",
    "MAX_GROUPS",
    "Analysis",
    "Cells",
    "Record",
    "Report",
    "Section",
    "add_analyses",
    "add_warnings",
    "check_subset",
    "count",
    "few",
    "passing",
    "records",
    "share",
    "without_expression",
]
