"""Tools that write their results to an AnnData."""

from ._classify import classify

__all__ = ["classify"]
