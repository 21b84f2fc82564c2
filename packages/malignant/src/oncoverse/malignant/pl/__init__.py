"""Plots of what `tl` wrote. Each takes `ax` and returns the Axes."""

from ._composition import composition
from ._embedding import embedding
from ._genes import genes
from ._scores import scores

__all__ = ["composition", "embedding", "genes", "scores"]


def __getattr__(name: str) -> object:
    import importlib.util

    if name.startswith("_") or not importlib.util.find_spec(f"{__name__}._{name}"):
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}._{name}"), name)
