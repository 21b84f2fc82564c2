"""Read files."""

from ._gmt import read_gmt

__all__ = ["read_gmt"]
