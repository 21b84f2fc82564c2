"""Plots of what `tl` wrote. Each takes `ax` and returns the Axes."""

from ._composition import composition
from ._embedding import embedding
from ._genes import genes
from ._scores import scores

__all__ = ["composition", "embedding", "genes", "scores"]
