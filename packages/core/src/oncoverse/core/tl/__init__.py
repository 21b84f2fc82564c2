"""Tools that write their results to an AnnData."""

from ._score_signatures import score_signatures

__all__ = ["score_signatures"]
