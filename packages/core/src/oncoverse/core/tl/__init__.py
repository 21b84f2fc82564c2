"""Tools that write their results to an AnnData."""

from ._score_signatures import score_signatures

__all__ = ["score_signatures"]


def __getattr__(name: str) -> object:
    import importlib.util

    if name.startswith("_") or not importlib.util.find_spec(f"{__name__}._{name}"):
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}._{name}"), name)
