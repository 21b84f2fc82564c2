"""Plots of what the tools wrote."""

from ._composition import composition
from ._confusion import confusion
from ._embedding import embedding
from ._marker_expression import marker_expression
from ._similarity import similarity
from ._similarity_map import similarity_map
from ._tissue_preference import tissue_preference

__all__ = [
    "composition",
    "confusion",
    "embedding",
    "marker_expression",
    "similarity",
    "similarity_map",
    "tissue_preference",
]
