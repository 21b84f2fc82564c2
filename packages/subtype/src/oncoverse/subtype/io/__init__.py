"""Read files."""

from ._read_markers import read_markers

__all__ = ["read_markers"]
